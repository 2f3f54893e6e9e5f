// Rows of inputs times one group of outputs, blocked for the caches. The weights are read as one stream.

constexpr int kLinearTaskRows = 384;
constexpr int kBandRows = 48;  // whose inputs stay in the second-level cache while a block's panels pass

struct LinearScratch {
  float sums[kLinearTaskRows * kGroupOutputs];
  std::byte expanded[kGroupPairs][2 * PlainWeights::panel_bytes(kDepthBlock)];
};
static_assert(sizeof(LinearScratch) <= kThreadScratchBytes);

// A format that takes decoding, which many rows should share.
template <class Weights>
concept Expandable = requires {
  typename Weights::Expanded;
};

// Few rows leave registers for a wider tile, which hides the latency of the sums.
constexpr int tile_vectors(int rows) { return std::min(rows <= kTileRows / 3 ? 4 : 2, kPairOutputs / kLanes); }

// Two streams of lines to fetch from main memory for later.
struct Fetch {
  const std::byte* first;
  ptrdiff_t gap;
  int row_bytes;  // of each, for each row of inputs

  // The share of a tile of kOutputs outputs, which has `steps` steps to ask for it in.
  template <int kOutputs>
  SB_INLINE Prefetch share(int row, int rows, int output, int steps) const {
    const int bytes = rows * row_bytes * kOutputs / kPairOutputs;
    return {first + row * row_bytes + output / kOutputs * bytes, gap,
            ceil_div(2 * bytes, steps * Prefetch::visits(kOutputs))};
  }
};

// The sums of some rows of a pair of panels.
struct PairSums {
  float* first;
  bool is_new;

  // Each tile is cleared as it is reached, so that its arithmetic hides the wait for those lines.
  template <int kRows, int kVectors>
  SB_INLINE float* tile(int row, int output) const {
    float* sums = first + row * kGroupOutputs + output;
    if (is_new) Tile<kRows, kVectors>{}.finish(sums, kGroupOutputs);
    return sums;
  }
};

// Adds rows of inputs times a pair of panels to their sums.
template <class Weights>
void multiply_pair(const typename Weights::Inputs* in, int rows, const PanelPair& pair, PairSums sums, Fetch later) {
  const int steps = Weights::loop_steps(pair.depth);
  for_each_tile<Weights::kMostRows, Weights::kLeastTiles>(rows, [&](int row, auto tile_rows) {
    constexpr int kVectors = tile_vectors(tile_rows);
    for (int first = 0; first < kPairOutputs; first += kVectors * kLanes) {
      Weights::template multiply<tile_rows, kVectors>(in + row, pair, first, sums.tile<tile_rows, kVectors>(row, first),
                                                      later.share<kVectors * kLanes>(row, tile_rows, first, steps));
    }
  });
}

// The same for a compact pair and a few tiles of rows. One tile's width at a time is expanded, and stays in the
// first-level cache.
template <class Compact, class Weights = typename Compact::Expanded>
void multiply_strips(const typename Weights::Inputs* in, int rows, const PanelPair& pair, PairSums sums, Fetch later,
                     std::byte* expanded) {
  const int steps = Weights::loop_steps(pair.depth);
  for (int first = 0; first < kPairOutputs; first += 2 * kLanes) {
    const PanelPair strip = Compact::template expand<2 * kLanes>(pair, first, expanded);
    for_each_tile<Weights::kMostRows>(rows, [&](int row, auto tile_rows) {
      Weights::template multiply<tile_rows, 2>(in + row, strip, 0, sums.tile<tile_rows, 2>(row, first),
                                               later.share<2 * kLanes>(row, tile_rows, first, steps));
    });
  }
}

SB_INLINE Fetch next_pair(const PanelPair& pair, int index, int rows) {
  const int panel_bytes = static_cast<int>(pair.gap / kGroupPairs);
  return {pair.first + panel_bytes + (index + 1 == kGroupPairs ? pair.gap : 0), pair.gap, ceil_div(panel_bytes, rows)};
}

// The part of some bands' inputs that goes with pair `index`.
template <class Inputs>
SB_INLINE Fetch band_inputs(const Inputs* in, int bands, int index) {
  const int row_bytes = bands * (sizeof(Inputs) / (2 * kGroupPairs)), stream_bytes = kBandRows * row_bytes;
  return {reinterpret_cast<const std::byte*>(in) + 2 * index * stream_bytes, stream_bytes, row_bytes};
}

// A matrix that is Compact has each pair expanded to Weights once for all the rows.
template <class Weights, class Compact = Weights>
void multiply_group(const PanelMatrix& matrix, int group, const typename Weights::Inputs* in, int all_rows, int rows,
                    LinearScratch& scratch) {
  constexpr bool kExpands = !std::is_same_v<Weights, Compact>;
  const MatrixShape shape = matrix.shape;
  const int outputs = shape.gated ? kGroupOutputs : std::min(kGroupOutputs, shape.rows - group * kGroupOutputs);
  const int band_rows = ceil_div(rows, ceil_div(rows, kBandRows) * kTileRows) * kTileRows;
  for (int column = 0; column < shape.columns; column += kDepthBlock, in += all_rows) {
    PanelPair pairs[kGroupPairs];
    for (int band = 0; band < rows; band += band_rows) {
      const int height = std::min(band_rows, rows - band);
      for (int index = 0; index * kPairOutputs < outputs; ++index) {
        PanelPair& pair = pairs[index];
        const PairSums sums{scratch.sums + band * kGroupOutputs + index * kPairOutputs, column == 0};
        // The first band meets the weights in main memory. The others are free to fetch the next band's inputs, and the
        // last those of the next block's first two.
        if (band == 0) pair = matrix.pair(group * kGroupOutputs + index * kPairOutputs, column);
        const Fetch later = band == 0              ? next_pair(pair, index, height)
                            : band + height < rows ? band_inputs(in + band + height, 1, index)
                                                   : band_inputs(in + all_rows, 2, index);
        if constexpr (kExpands) {
          if (height == rows) {
            multiply_strips<Compact>(in, rows, pair, sums, later, scratch.expanded[0]);
            continue;
          }
          if (band == 0) pair = Compact::template expand<kPairOutputs>(pair, 0, scratch.expanded[index]);
        }
        multiply_pair<Weights>(in + band, height, pair, sums, later);
      }
    }
  }
}
