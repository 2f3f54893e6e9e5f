// A Linear: its inputs prepared, its groups of outputs shared among the threads, and its epilogue.

void write_outputs(const Linear& op, int group, int row, const float* sums) {
  const int parts = op.weights->shape.gated ? 2 : 1;
  const int width = op.weights->shape.rows / parts;
  const int span = kGroupOutputs / parts;
  constexpr int kRowsAhead = 4;
  const int output_bytes = op.epilogue == Epilogue::kF32 || op.epilogue == Epilogue::kAddF32 ? 4 : 2;
  for (int column = group * span; column < std::min(width, (group + 1) * span); column += kLanes, sums += kLanes) {
    const int left = width - column;
    const F32 sum = op.bias ? load(sums) + load(op.bias + column, left) : load(sums);
    const size_t at = static_cast<size_t>(row) * width + column;
    const auto wide = [&] { return static_cast<float*>(op.out) + at; };
    const auto narrow = [&] { return static_cast<Bf16*>(op.out) + at; };
    // Rows are too far apart for the processor to foresee.
    __builtin_prefetch(static_cast<std::byte*>(op.out) + (at + kRowsAhead * width) * output_bytes, 1);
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
      std::fill_n(scratch.sums, rows * kGroupOutputs, 0.0f);
      multiply(matrix, group, inputs + first, op.rows, rows, scratch);
      for (int row = 0; row < rows; ++row) write_outputs(op, group, first + row, scratch.sums + row * kGroupOutputs);
    }
  });
}

template <class Weights, const WeightFormat* kFallback = nullptr>
constexpr WeightFormat kFormat = {Weights::panel_bytes, Weights::write_panel, Weights::read_row, linear<Weights>,
                                  kFallback};
