// Flash attention for a block of queries. Query heads that share a KV head are rows of one product. Key blocks and
// spans start at fixed entries, so decoding a token and prefilling it give the same bits, on any number of threads.
//
// A weight is 2^(score - base). Floats have range to spare, so the base need not be the largest score, which would take
// a pass to find. It is the span's first score, until a total grows too large.

constexpr int kQueryBlock = 96;
constexpr int kQueryBand = 12;  // whose scores stay in the first-level cache
constexpr float kLargestTotal = 0x1p64f;
static_assert(kSpanKeys % kKeyBlock == 0);

struct AttentionScratch {
  Operand queries[kQueryBlock * kQueryStride];
  float outputs[kQueryBlock * kQueryStride];
  float scores[kQueryBand * kKeyBlock];
  Operand weights[kQueryBand * kKeyBlock];
  F32 totals[kQueryBlock];
  float bases[kQueryBlock];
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
        span_keys_(op.causal ? kSpanKeys : run.kv_length),  // only a decoder splits its keys
        scale_(kLog2E / std::sqrt(static_cast<float>(size_))) {}

  void attend() {
    load_queries();
    for (int query = 0; query < count_; ++query) start_merging(query);
    for (int first_key = 0; first_key < longest(); first_key += span_keys_) {
      attend_keys(first_key);
      for (int query = 0; query < count_; ++query) {
        if (scratch_.visible[query] <= first_key) continue;
        merge(query, outputs(query), scratch_.bases[query], sum_lanes(scratch_.totals[query]));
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
      results[query].base = scratch_.bases[query];
      results[query].total = sum_lanes(scratch_.totals[query]);
    }
  }

  void finish(const SpanResult* results) {
    for (int query = 0; query < count_; ++query) {
      start_merging(query);
      for (int span = 0; span * kSpanKeys < run_.kv_length; ++span) {
        const SpanResult& result = results[span * count_ + query];
        merge(query, result.outputs, result.base, result.total);
      }
      write(query);
    }
  }

 private:
  int longest() const { return scratch_.visible[count_ - 1]; }
  float* scores(int row) const { return scratch_.scores + row * kKeyBlock; }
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
    }
    for (int first_key = first; first_key < std::min(first + span_keys_, longest()); first_key += kKeyBlock) {
      find_pages(first_key, longest() - 1);
      for (int band = 0; band < count_; band += kQueryBand) {
        attend_band(band, std::min(kQueryBand, count_ - band), first_key, first_key == first);
      }
    }
  }

  void start_merging(int query) {
    SpanResult& merged = scratch_.merged[query];
    std::fill_n(merged.outputs, layout_.padded_size, 0.0f);
    merged.base = -kInfinity;
    merged.total = 0;
  }

  void merge(int query, const float* outputs, float base, float total) {
    SpanResult& merged = scratch_.merged[query];
    const float larger = std::max(merged.base, base);
    const F32 kept = exp2(splat(merged.base - larger)), added = exp2(splat(base - larger));
    for (int i = 0; i < size_; i += kLanes) {
      store(merged.outputs + i, fma(load(merged.outputs + i), kept, load(outputs + i) * added));
    }
    merged.total = merged.total * kept[0] + total * added[0];
    merged.base = larger;
  }

  void write(int query) {
    const SpanResult& merged = scratch_.merged[query];
    const float scale = 1 / merged.total;
    Bf16* out = op_.out + offset(query);
    for (int i = 0; i < size_; i += kLanes) store(out + i, load(merged.outputs + i) * scale, size_ - i);
  }

  // The last page repeats to the end. A tile may be two pages wide, and its extra scores are masked.
  void find_pages(int first_key, int last_key) {
    const int first = first_key / kPageTokens, count = std::min(last_key / kPageTokens - first + 1, 2 * kBlockPages);
    for (int i = 0; i < count; ++i) {
      const int page = op_.page_table ? op_.page_table[run_.first_page + first + i] : first + i;
      scratch_.pages[i] = reinterpret_cast<const std::byte*>(layout_.keys(op_.cache, kv_head_, page));
    }
    std::fill(scratch_.pages + count, std::end(scratch_.pages), scratch_.pages[count - 1]);
  }

  void attend_band(int band, int height, int first_key, bool starts_span) {
    const int keys = std::min(kKeyBlock, scratch_.visible[band + height - 1] - first_key);
    if (keys <= 0) return;
    for_each_tile<kTileRows>(height, [&](int row, auto rows) {
      score_keys<rows>(scratch_.queries + (band + row) * kQueryStride, scratch_.pages, keys, size_, scores(row));
    });
    for (int row = 0; row < height; ++row) {
      mask_scores(row, scratch_.visible[band + row] - first_key, keys);
      if (starts_span) scratch_.bases[band + row] = scores(row)[0] * scale_;
    }
    weigh_band(band, height, keys);

    const int vectors = ceil_div(size_, kLanes);
    if (vectors == 1) return add_band_values<1>(band, height, keys, 0);
    const int paired = vectors % 2 == 0 ? vectors : vectors - 3;
    for (int vector = 0; vector < paired; vector += 2) add_band_values<2>(band, height, keys, vector);
    if (paired < vectors) add_band_values<3>(band, height, keys, paired);
  }

  void mask_scores(int row, int visible, int keys) {
    for (int key = std::max(visible, 0) / kLanes * kLanes; key < round_up(keys, 2 * kLanes); key += kLanes) {
      float* part = scores(row) + key;
      store(part, lane_numbers() < static_cast<float>(visible - key) ? load(part) : splat(-kInfinity));
    }
  }

  void weigh_band(int band, int height, int keys) {
    F32 totals[kQueryBand], largest{};
    for (int row = 0; row < height; ++row) {
      totals[row] = weigh_scores(band + row, row, keys);
      largest = max(totals[row], largest);
    }
    const bool any_too_large = max_lanes(largest) > kLargestTotal;
    for (int row = 0; row < height; ++row) {
      if (any_too_large && max_lanes(totals[row]) > kLargestTotal) {
        raise_base(band + row, row, keys);
        totals[row] = weigh_scores(band + row, row, keys);
      }
      scratch_.totals[band + row] = totals[row];
    }
  }

  // Returns the query's total with these weights added.
  SB_INLINE F32 weigh_scores(int query, int row, int keys) {
    const F32 scale = splat(scale_), shift = splat(-scratch_.bases[query]);
    const float* from = scores(row);
    Operand* weights = scratch_.weights + row * kKeyBlock;
    const auto weight = [&](int key) SB_FLAT { return rough_exp2(fma(load(from + key), scale, shift)); };
    F32 total = scratch_.totals[query];
    for (int key = 0; key < keys; key += 2 * kLanes) {
      total = store_and_add(weights + key, weight(key), weight(key + kLanes), total);
    }
    return total;
  }

  void raise_base(int query, int row, int keys) {
    F32 largest = splat(-kInfinity);
    for (int key = 0; key < keys; key += kLanes) largest = max(load(scores(row) + key), largest);
    const float base = max_lanes(largest) * scale_;
    const F32 shrink = exp2(splat(scratch_.bases[query] - base));
    for (int i = 0; i < size_; i += kLanes) store(outputs(query) + i, load(outputs(query) + i) * shrink);
    scratch_.totals[query] *= shrink;
    scratch_.bases[query] = base;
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
  const int size_, group_, kv_head_, first_, count_, span_keys_;
  const float scale_;
};
