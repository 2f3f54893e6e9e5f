// The work on either side of a product on the FP8 tensor cores, a block to a row.
//
// cuBLASLt takes a scale for each row only on compute capability 9.0, so it multiplies the bare codes, and both
// scales are applied here with the epilogue.
#include "backend/cuda/kernels/activations.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kMostThreads = 512;

struct QuantizeShared {
  uint32_t partial[kWarp];
};

// Orders floats by size, with NaN above all, so that it reaches the row's scale and is not lost.
__device__ __forceinline__ uint32_t size_bits(float value) { return __float_as_uint(value) & 0x7fffffff; }

__device__ __forceinline__ uint32_t fp8_word(float4 v) {
  return join_fp8(round_to_fp8(v.x) | round_to_fp8(v.y) << 16, round_to_fp8(v.z) | round_to_fp8(v.w) << 16);
}

__global__ void __launch_bounds__(kMostThreads) quantize_kernel(const Bf16* in, int columns, Fp8Rows out) {
  await_inputs();
  in += size_t{blockIdx.x} * columns;
  uint32_t largest = 0;
  for (int i = 4 * thread_index(); i < columns; i += 4 * thread_count()) {
    const float4 v = load4(in + i);
    largest = Max()(largest, Max()(Max()(size_bits(v.x), size_bits(v.y)), Max()(size_bits(v.z), size_bits(v.w))));
  }
  const float scale =
      fp8_scale(__uint_as_float(reduce_block(largest, 0u, Max(), shared_memory<QuantizeShared>().partial)));
  if (thread_index() == 0) out.scales[blockIdx.x] = scale;

  const float4 inverse = splat(1 / scale);
  const int vectors = row_vectors(WeightFormat::kFp8, columns);
  for (int vector = thread_index(); vector < vectors; vector += thread_count()) {
    const auto word = [&](int index) {
      const int column = fp8_column(vector, index);
      return column < columns ? fp8_word(load4(in + column) * inverse) : 0;
    };
    static_cast<uint4*>(out.codes)[size_t{blockIdx.x} * vectors + vector] = {word(0), word(1), word(2), word(3)};
  }
}

__global__ void __launch_bounds__(kMostThreads)
    rescale_kernel(const Linear op, const WeightView weights, const float* input_scales, const Bf16* sums) {
  await_inputs();
  const bool gated = op.epilogue == Epilogue::kSwiGlu;
  const int outputs = gated ? weights.rows / 2 : weights.rows;
  const float4 input_scale = splat(input_scales[blockIdx.x]);
  const auto product = [&](int i) {
    const float4 weight_scale = load4(weights.factors + i) * splat(kFp8Shrink);
    return load4(sums + size_t{blockIdx.x} * weights.rows + i) * weight_scale * input_scale;
  };
  for (int i = 4 * thread_index(); i < outputs; i += 4 * thread_count()) {
    const size_t index = size_t{blockIdx.x} * outputs + i;
    const float4 x = product(i);
    if (op.epilogue == Epilogue::kAddF32) {
      float* residual = static_cast<float*>(op.out) + index;
      store4(residual, load4(residual) + x);
    } else {
      store4(static_cast<Bf16*>(op.out) + index, activation(op.epilogue, x, gated ? product(outputs + i) : x));
    }
  }
}

}  // namespace

void quantize_inputs(const Queue& queue, const Bf16* in, int rows, int columns, const Fp8Rows& out) {
  launch<quantize_kernel, QuantizeShared>(queue, rows, threads_for(columns / 16, kMostThreads), in, columns, out);
}

void rescale_sums(const Queue& queue, const Linear& op, const WeightView& weights, const float* input_scales,
                  const Bf16* sums) {
  launch<rescale_kernel>(queue, op.rows, threads_for(weights.rows / 8, kMostThreads), op, weights, input_scales, sums);
}

}  // namespace swimbird::cuda
