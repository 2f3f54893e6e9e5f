// Blocked matrix products. A task owns one group of outputs for a range of rows, and reads its weights as one stream.

constexpr int kLinearTaskRows = 384;
constexpr int kBandRows = 48;  // whose inputs stay in the second-level cache while a block's panels pass

struct LinearScratch {
  float sums[kLinearTaskRows * kGroupOutputs];
  std::byte expanded[kGroupPairs][2 * PlainWeights::panel_bytes(kDepthBlock)];
};
static_assert(sizeof(LinearScratch) <= kThreadScratchBytes);

// Few rows leave registers for a wider tile, which hides the latency of the sums.
constexpr int tile_vectors(int rows) { return std::min(rows <= kTileRows / 3 ? 4 : 2, kPairOutputs / kLanes); }

// Two streams of lines to fetch from main memory for later.
struct Fetch {
  const std::byte* first;
  ptrdiff_t gap;
  int bytes;  // of each
};

// Adds rows of inputs times a pair of panels to their sums. The tiles share out the fetching.
template <class Weights>
void multiply_pair(const typename Weights::Inputs* in, int rows, const PanelPair& pair, float* sums, Fetch later) {
  const int row_share = later.bytes / rows;
  for_each_tile<Weights::kMostRows>(rows, [&](int row, auto tile_rows) {
    constexpr int kVectors = tile_vectors(tile_rows);
    const int step_share = row_share == 0 ? 0 : tile_rows * row_share / Weights::loop_steps(pair.depth);
    const Lines ahead{later.first + row * row_share, later.gap, step_share};
    for (int first = 0; first < kPairOutputs; first += kVectors * kLanes) {
      Weights::template multiply<tile_rows, kVectors>(in + row, pair, first, sums + row * kGroupOutputs + first,
                                                      {ahead.from(first)});
    }
  });
}

// With kExpands the matrix is packed, and each pair is made plain once for all the rows.
template <class Weights, bool kExpands = false>
void multiply_group(const PanelMatrix& matrix, int group, const typename Weights::Inputs* in, int all_rows, int rows,
                    LinearScratch& scratch) {
  const MatrixShape shape = matrix.shape;
  const int outputs = shape.gated ? kGroupOutputs : std::min(kGroupOutputs, shape.rows - group * kGroupOutputs);
  const int band_rows = ceil_div(rows, ceil_div(rows, kBandRows) * kTileRows) * kTileRows;
  // A lone tile that spans the pair and has nothing to decode does better on the processor's own prefetching.
  const bool fetches =
      std::is_same_v<Weights, PackedWeights> || rows > kTileRows || tile_vectors(rows) * kLanes < kPairOutputs;
  for (int column = 0; column < shape.columns; column += kDepthBlock, in += all_rows) {
    PanelPair pairs[kGroupPairs];
    for (int band = 0; band < rows; band += band_rows) {
      for (int index = 0; index * kPairOutputs < outputs; ++index) {
        PanelPair& pair = pairs[index];
        if (band == 0) pair = matrix.pair(group * kGroupOutputs + index * kPairOutputs, column);
        Fetch next{pair.first, pair.gap, 0};
        // The first band meets the weights in main memory.
        if (band == 0 && fetches) {
          next.bytes = static_cast<int>(pair.gap / kGroupPairs);
          next.first += next.bytes + (index + 1 == kGroupPairs ? pair.gap : 0);
        }
        if (band == 0 && kExpands) {
          pair = PackedWeights::expand(pair, 0, pair.depth, scratch.expanded[rows > band_rows ? index : 0]);
        }
        multiply_pair<Weights>(in + band, std::min(band_rows, rows - band), pair,
                               scratch.sums + band * kGroupOutputs + index * kPairOutputs, next);
      }
    }
  }
}

void write_outputs(const Linear& op, int group, int row, const float* sums) {
  const int parts = op.weights->shape.gated ? 2 : 1;
  const int width = op.weights->shape.rows / parts;
  const int span = kGroupOutputs / parts;
  for (int column = group * span; column < std::min(width, (group + 1) * span); column += kLanes, sums += kLanes) {
    const int left = width - column;
    const F32 sum = op.bias ? load(sums) + load(op.bias + column, left) : load(sums);
    const size_t at = static_cast<size_t>(row) * width + column;
    const auto wide = [&] { return static_cast<float*>(op.out) + at; };
    const auto narrow = [&] { return static_cast<Bf16*>(op.out) + at; };
    switch (op.epilogue) {
      case Epilogue::kF32: store(wide(), sum, left); break;
      case Epilogue::kAddF32: store(wide(), load(wide(), left) + sum, left); break;
      case Epilogue::kBf16: store(narrow(), sum, left); break;
      case Epilogue::kGeluTanh: store(narrow(), gelu_tanh(sum), left); break;
      case Epilogue::kGeluErf: store(narrow(), gelu_erf(sum), left); break;
      case Epilogue::kSwiGlu: store(narrow(), times_sigmoid(sum, sum) * load(sums + span), left); break;
    }
  }
}

template <class Weights>
void linear(const Linear& op, const Context& context) {
  if (op.rows == 0) return;
  const PanelMatrix& matrix = PanelMatrix::from(op.weights);
  static_assert(sizeof(typename Weights::Inputs) <= kDepthBlock * sizeof(float));
  const int columns = matrix.shape.columns;
  auto* inputs = reinterpret_cast<typename Weights::Inputs*>(context.shared);  // [depth block][row]
  for_each_row(context, op.rows, 8 * columns, [&](int row) {
    for (int first = 0; first < columns; first += kDepthBlock) {
      Weights::prepare(op.in + static_cast<size_t>(row) * columns + first, std::min(kDepthBlock, columns - first),
                       inputs[first / kDepthBlock * op.rows + row]);
    }
  });

  // A narrow matrix is split by rows as well, until the threads can finish together.
  const int even_splits = std::min(ceil_div(16 * context.pool.threads(), matrix.groups()), ceil_div(op.rows, 96));
  const int task_rows =
      round_up(ceil_div(op.rows, std::max(ceil_div(op.rows, kLinearTaskRows), even_splits)), kTileRows);
  const int splits = ceil_div(op.rows, task_rows);
  const double work = 1.0 * op.rows * matrix.shape.rows * columns;
  context.pool.for_each(matrix.groups() * splits, work, [&](int task, int thread) {
    const int group = task / splits;
    const int first = task % splits * task_rows;
    const int rows = std::min(task_rows, op.rows - first);
    LinearScratch& scratch = *context.thread_scratch<LinearScratch>(thread);
    std::fill_n(scratch.sums, rows * kGroupOutputs, 0.0f);
    auto multiply = multiply_group<Weights>;
    if constexpr (std::is_same_v<Weights, PackedWeights>) {
      if (rows > Weights::kMostRows) multiply = multiply_group<PlainWeights, true>;
    }
    multiply(matrix, group, inputs + first, op.rows, rows, scratch);
    for (int row = 0; row < rows; ++row) write_outputs(op, group, first + row, scratch.sums + row * kGroupOutputs);
  });
}

template <class Weights, const WeightFormat* kFallback = nullptr>
constexpr WeightFormat kFormat = {Weights::panel_bytes, Weights::write_panel, Weights::read_row, linear<Weights>,
                                  kFallback};
