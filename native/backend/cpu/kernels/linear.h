// A Linear: its inputs prepared, its groups of outputs shared among the threads, and its epilogue.

// Stores finish(sum, its place among the sums, where it goes, lanes left) for one group's outputs in some rows.
template <class Out, class Finish>
SB_INLINE void write_rows(const Linear& op, int group, int first_row, int rows, const float* sums,
                          const Finish& finish) {
  constexpr int kRowsAhead = 12;
  const bool gated = op.weights->shape.gated;
  const int width = op.weights->shape.rows >> gated, span = kGroupOutputs >> gated;
  const int first = group * span, count = std::min(span, width - first);
  const float* const bias = op.bias;
  Out* out = static_cast<Out*>(op.out) + static_cast<size_t>(first_row) * width + first;
  for (int row = 0; row < rows; ++row, out += width, sums += kGroupOutputs) {
    for (int i = 0; i < count; i += kLanes) {
      const F32 sum = bias ? load(sums + i) + load(bias + first + i, count - i) : load(sums + i);
      __builtin_prefetch(out + kRowsAhead * width + i, 1);  // rows are too far apart for the processor to foresee
      store(out + i, finish(sum, sums + i, out + i, count - i), count - i);
    }
  }
}

void write_outputs(const Linear& op, int group, int first_row, int rows, const float* sums) {
  const auto wide = [&](auto finish) SB_FLAT { write_rows<float>(op, group, first_row, rows, sums, finish); };
  const auto narrow = [&](auto finish) SB_FLAT { write_rows<Bf16>(op, group, first_row, rows, sums, finish); };
  const auto as_it_is = [](F32 sum, auto...) SB_FLAT { return sum; };
  switch (op.epilogue) {
    case Epilogue::kF32: return wide(as_it_is);
    case Epilogue::kAddF32:
      return wide([](F32 sum, auto, float* out, int left) SB_FLAT { return load(out, left) + sum; });
    case Epilogue::kBf16: return narrow(as_it_is);
    case Epilogue::kGeluTanh: return narrow([](F32 sum, auto...) SB_FLAT { return gelu_tanh(sum); });
    case Epilogue::kGeluErf: return narrow([](F32 sum, auto...) SB_FLAT { return gelu_erf(sum); });
    case Epilogue::kSwiGlu:
      return narrow([](F32 gate, const float* place, auto...)
                        SB_FLAT { return times_sigmoid(gate, gate) * load(place + kGroupOutputs / 2); });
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
    const Bf16* in = op.in + static_cast<size_t>(row) * columns;
    for (int first = 0; first < columns; first += kDepthBlock) {
      for (int i = 0; i < kDepthBlock; i += Lines::kBytes / sizeof *in)
        __builtin_prefetch(in + first + 2 * kDepthBlock + i);
      Weights::prepare(in + first, std::min(kDepthBlock, columns - first), inputs[first / kDepthBlock * op.rows + row]);
    }
  });

  // A narrow matrix is split by rows as well, until the threads can finish together.
  const int even_splits = std::min(ceil_div(16 * context.pool.threads(), matrix.groups()), ceil_div(op.rows, 96));
  const int task_rows =
      round_up(ceil_div(op.rows, std::max(ceil_div(op.rows, kLinearTaskRows), even_splits)), kTileRows);
  const int splits = ceil_div(op.rows, task_rows);
  const double work = 1.0 * op.rows * matrix.shape.rows * columns;
  auto multiply = multiply_group<Weights>;
  if constexpr (Expandable<Weights>) {
    if (op.rows > Weights::kMostUnexpandedRows) multiply = multiply_group<typename Weights::Expanded, Weights>;
  }
  // Consecutive groups are one stream, which a few rows cannot afford to break often.
  const int task_groups = op.rows <= kBandRows ? std::max(matrix.groups() / (8 * context.pool.threads()), 1) : 1;
  context.pool.for_each(ceil_div(matrix.groups(), task_groups) * splits, work, [&](int task, int thread) {
    const int first_group = task / splits * task_groups, first = task % splits * task_rows;
    const int rows = std::min(task_rows, op.rows - first);
    LinearScratch& scratch = *context.thread_scratch<LinearScratch>(thread);
    for (int group = first_group; group < std::min(first_group + task_groups, matrix.groups()); ++group) {
      multiply(matrix, group, inputs + first, op.rows, rows, scratch);
      write_outputs(op, group, first, rows, scratch.sums);
    }
  });
}

template <class Weights, const WeightFormat* kFallback = nullptr>
constexpr WeightFormat kFormat = {Weights::panel_bytes, Weights::write_panel, Weights::read_row, linear<Weights>,
                                  kFallback};
