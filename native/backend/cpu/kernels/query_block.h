// Flash attention for a block of queries. Query heads that share a KV head are rows of one product. Key blocks and
// spans start at fixed entries, so decoding a token and prefilling it give the same bits, on any number of threads.

constexpr int kQueryBlock = 96;
constexpr int kQueryBand = 12;  // whose scores stay in the first-level cache
static_assert(kSpanKeys % kKeyBlock == 0);

struct AttentionScratch {
  Operand queries[kQueryBlock * kQueryStride];
  float outputs[kQueryBlock * kQueryStride];
  float scores[kQueryBand * kKeyBlock];
  Operand weights[kQueryBand * kKeyBlock];
  F32 totals[kQueryBlock];
  float maxima[kQueryBlock];
  SpanResult merged[kQueryBlock];
  int visible[kQueryBlock];                 // entries that each query may see
  const std::byte* pages[2 * kBlockPages];  // from the current key block on
};
static_assert(sizeof(AttentionScratch) <= kThreadScratchBytes);

class QueryBlock {
 public:
  // Queries are numbered token * group + head in the group, within the run.
  QueryBlock(const Attention& op, const Run& run, int kv_head, int first, AttentionScratch& scratch)
      : op_(op),
        run_(run),
        scratch_(scratch),
        layout_(op.cache.shape.size),
        size_(op.cache.shape.size),
        group_(op.cache.shape.heads / op.cache.shape.kv_heads),
        kv_head_(kv_head),
        first_(first),
        count_(std::min(kQueryBlock, run.rows * group_ - first)),
        scale_(kLog2E / std::sqrt(static_cast<float>(size_))) {}

  void attend() {
    load_queries();
    for (int query = 0; query < count_; ++query) start_merging(query);
    for (int first_key = 0; first_key < longest(); first_key += kSpanKeys) {
      attend_keys(first_key);
      for (int query = 0; query < count_; ++query) {
        if (scratch_.visible[query] <= first_key) continue;
        merge(query, outputs(query), scratch_.maxima[query], sum_lanes(scratch_.totals[query]));
      }
    }
    for (int query = 0; query < count_; ++query) write(query);
  }

  // For a run of one row, attend() in two parts. `results` is [span][query].
  void attend_span(int span, SpanResult* results) {
    if (span * kSpanKeys >= run_.kv_length) return;
    load_queries();
    attend_keys(span * kSpanKeys);
    for (int query = 0; query < count_; ++query) {
      std::copy_n(outputs(query), layout_.padded_size, results[query].outputs);
      results[query].maximum = scratch_.maxima[query];
      results[query].total = sum_lanes(scratch_.totals[query]);
    }
  }

  void finish(const SpanResult* results) {
    for (int query = 0; query < count_; ++query) {
      start_merging(query);
      for (int span = 0; span * kSpanKeys < run_.kv_length; ++span) {
        const SpanResult& result = results[span * count_ + query];
        merge(query, result.outputs, result.maximum, result.total);
      }
      write(query);
    }
  }

 private:
  int longest() const { return scratch_.visible[count_ - 1]; }
  float* outputs(int query) const { return scratch_.outputs + query * kQueryStride; }

  size_t offset(int query) const {
    const size_t row = run_.first_row + (first_ + query) / group_;
    return (row * op_.cache.shape.heads + kv_head_ * group_ + (first_ + query) % group_) * size_;
  }

  void load_queries() {
    for (int query = 0; query < count_; ++query) {
      to_operands(op_.q + offset(query), size_, scratch_.queries + query * kQueryStride);
      scratch_.visible[query] = run_.kv_length - (op_.causal ? run_.rows - 1 - (first_ + query) / group_ : 0);
    }
  }

  // One span, from nothing.
  void attend_keys(int first) {
    for (int query = 0; query < count_; ++query) {
      std::fill_n(outputs(query), layout_.padded_size, 0.0f);
      scratch_.totals[query] = F32{};
      scratch_.maxima[query] = -kInfinity;
    }
    for (int first_key = first; first_key < std::min(first + kSpanKeys, longest()); first_key += kKeyBlock) {
      find_pages(first_key, longest() - 1);
      for (int band = 0; band < count_; band += kQueryBand) {
        attend_band(band, std::min(kQueryBand, count_ - band), first_key);
      }
    }
  }

  void start_merging(int query) {
    SpanResult& merged = scratch_.merged[query];
    std::fill_n(merged.outputs, layout_.padded_size, 0.0f);
    merged.maximum = -kInfinity;
    merged.total = 0;
  }

  void merge(int query, const float* outputs, float maximum, float total) {
    SpanResult& merged = scratch_.merged[query];
    const float larger = std::max(merged.maximum, maximum);
    const F32 kept = exp2(splat(merged.maximum - larger)), added = exp2(splat(maximum - larger));
    for (int i = 0; i < size_; i += kLanes) {
      store(merged.outputs + i, fma(load(merged.outputs + i), kept, load(outputs + i) * added));
    }
    merged.total = merged.total * kept[0] + total * added[0];
    merged.maximum = larger;
  }

  void write(int query) {
    const SpanResult& merged = scratch_.merged[query];
    const float scale = 1 / merged.total;
    Bf16* out = op_.out + offset(query);
    for (int i = 0; i < size_; i += kLanes) store(out + i, load(merged.outputs + i) * scale, size_ - i);
  }

  // The last page repeats to the end. A tile may be two pages wide, and its extra scores are masked.
  void find_pages(int first_key, int last_key) {
    int page = first_key / kPageTokens;
    for (const std::byte*& keys : scratch_.pages) {
      const int index = std::min(page++, last_key / kPageTokens);
      keys = reinterpret_cast<const std::byte*>(
          layout_.keys(op_.cache, kv_head_, op_.page_table ? op_.page_table[run_.first_page + index] : index));
    }
  }

  void attend_band(int band, int height, int first_key) {
    const int keys = std::min(kKeyBlock, scratch_.visible[band + height - 1] - first_key);
    if (keys <= 0) return;
    for_each_tile<kTileRows>(height, [&](int row, auto rows) {
      score_keys<rows>(scratch_.queries + (band + row) * kQueryStride, scratch_.pages, keys, size_,
                       scratch_.scores + row * kKeyBlock);
    });
    float maxima[kQueryBand];  // two loops, so that one row's reduction overlaps the next row's loads
    for (int row = 0; row < height; ++row)
      maxima[row] = mask_scores(row, scratch_.visible[band + row] - first_key, keys);
    for (int row = 0; row < height; ++row) weigh_scores(band + row, row, maxima[row], keys);

    const int vectors = ceil_div(size_, kLanes);
    if (vectors == 1) return add_band_values<1>(band, height, keys, 0);
    const int paired = vectors % 2 == 0 ? vectors : vectors - 3;
    for (int vector = 0; vector < paired; vector += 2) add_band_values<2>(band, height, keys, vector);
    if (paired < vectors) add_band_values<3>(band, height, keys, paired);
  }

  // Returns the largest visible score, scaled.
  float mask_scores(int row, int visible, int keys) {
    float* scores = scratch_.scores + row * kKeyBlock;
    const int padded = round_up(keys, 2 * kLanes);
    for (int key = std::max(visible, 0) / kLanes * kLanes; key < padded; key += kLanes) {
      store(scores + key, lane_numbers() < static_cast<float>(visible - key) ? load(scores + key) : splat(-kInfinity));
    }
    F32 even = splat(-kInfinity), odd = even;
    for (int key = 0; key < padded; key += 2 * kLanes) {
      even = max(load(scores + key), even);
      odd = max(load(scores + key + kLanes), odd);
    }
    return max_lanes(max(even, odd)) * scale_;
  }

  void weigh_scores(int query, int row, float block_maximum, int keys) {
    float& maximum = scratch_.maxima[query];
    F32 total = scratch_.totals[query];
    if (block_maximum > maximum) {
      const F32 shrink = exp2(splat(maximum - block_maximum));
      float* sums = outputs(query);
      for (int i = 0; i < size_; i += kLanes) store(sums + i, load(sums + i) * shrink);
      total *= shrink;
      maximum = block_maximum;
    }
    const F32 scale = splat(scale_), shift = splat(-maximum);
    const float* scores = scratch_.scores + row * kKeyBlock;
    Operand* weights = scratch_.weights + row * kKeyBlock;
    for (int key = 0; key < keys; key += kLanes) {
      const F32 weight = exp2(fma(load(scores + key), scale, shift));
      store(weights + key, weight);
      total += weight;
    }
    scratch_.totals[query] = total;
  }

  template <int kVectors>
  void add_band_values(int band, int height, int keys, int vector) {
    for_each_tile<kVectors == 3 ? kTileRows / 2 : kTileRows>(height, [&](int row, auto rows) {
      add_values<rows, kVectors>(scratch_.weights + row * kKeyBlock, scratch_.pages, keys, layout_, vector * kLanes,
                                 outputs(band + row));
    });
  }

  const Attention& op_;
  const Run& run_;
  AttentionScratch& scratch_;
  const KvLayout layout_;
  const int size_, group_, kv_head_, first_, count_;
  const float scale_;
};
