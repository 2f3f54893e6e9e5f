// LayerNorm and RMSNorm, a block to a row. Later passes over the row hit L1.
#include "backend/cuda/kernels/common.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kMostThreads = 512;

struct NormShared {
  float partial[kWarp];
};

__global__ void __launch_bounds__(kMostThreads) norm_kernel(const Norm op, bool overlap) {
  await_inputs(overlap);
  auto& shared = shared_memory<NormShared>();
  const size_t row = size_t{blockIdx.x} * op.width;
  const float* in = op.in + row;
  const int first = 4 * thread_index(), stride = 4 * thread_count();
  const auto average = [&](float sum) { return reduce_block(sum, 0.f, Sum(), shared.partial) / op.width; };

  float4 mean = splat(0);
  if (op.bias) {
    float sum = 0;
    for (int i = first; i < op.width; i += stride) sum += total(load4(in + i));
    mean = splat(average(sum));
  }
  float squares = 0;
  for (int i = first; i < op.width; i += stride) {
    const float4 centred = load4(in + i) - mean;
    squares += total(centred * centred);
  }
  const float4 scale = splat(rsqrtf(average(squares) + op.epsilon));
  for (int i = first; i < op.width; i += stride) {
    float4 value = (load4(in + i) - mean) * scale * load4(op.weight + i);
    if (op.bias) value = value + load4(op.bias + i);
    store4(op.out + row + i, value);
    if (op.out_f32) store4(op.out_f32 + row + i, value);
  }
}

}  // namespace

void norm(const Queue& queue, const Norm& op) {
  launch<norm_kernel, NormShared>(queue, op.rows, threads_for(op.width / 8, kMostThreads), op, queue.overlap);
}

}  // namespace swimbird::cuda
