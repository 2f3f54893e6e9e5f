// LayerNorm and RMSNorm.

SB_INLINE float mean(const float* row, int width) {
  F32 total{};
  for (int i = 0; i < width; i += kLanes) total += load(row + i, width - i);
  return sum_lanes(total) / static_cast<float>(width);
}

SB_INLINE float inverse_root_mean(F32 squares, int count, float epsilon) {
  return 1 / std::sqrt(sum_lanes(squares) / static_cast<float>(count) + epsilon);
}

SB_INLINE float inverse_deviation(const float* row, int width, float centre, float epsilon) {
  F32 squares{};
  for (int i = 0; i < width; i += kLanes) {
    const F32 offset = load(row + i, width - i, centre) - centre;
    squares = fma(offset, offset, squares);
  }
  return inverse_root_mean(squares, width, epsilon);
}

void norm(const Norm& op, const Context& context) {
  for_each_row(context, op.rows, 16 * op.width, [&](int row) {
    const size_t start = static_cast<size_t>(row) * op.width;
    const float* in = op.in + start;
    const float centre = op.bias ? mean(in, op.width) : 0;
    const float scale = inverse_deviation(in, op.width, centre, op.epsilon);
    for (int i = 0; i < op.width; i += kLanes) {
      const int left = op.width - i;
      const F32 bias = op.bias ? load(op.bias + i, left) : F32{};
      const F32 value = fma((load(in + i, left) - centre) * scale, load(op.weight + i, left), bias);
      store(op.out + start + i, value, left);
      if (op.out_f32) store(op.out_f32 + start + i, value, left);
    }
  });
}
