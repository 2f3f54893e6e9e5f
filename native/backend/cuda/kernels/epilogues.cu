// Element-wise work around cuBLASLt's products, a block to a row.
#include "backend/cuda/kernels/activations.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kMostThreads = 512;

template <Epilogue kEpilogue>
__global__ void activate_kernel(const Bf16* in, int width, Bf16* out) {
  await_inputs();
  constexpr bool kGated = kEpilogue == Epilogue::kSwiGlu;
  in += size_t{blockIdx.x} * width * (kGated ? 2 : 1);
  out += size_t{blockIdx.x} * width;
  for (int i = 8 * thread_index(); i < width; i += 8 * thread_count()) {
    // Both halves are loaded before either is stored, to keep more bytes in flight.
    const float4 x[] = {load4(in + i), load4(in + i + 4)};
    const float4 v[] = {kGated ? load4(in + width + i) : x[0], kGated ? load4(in + width + i + 4) : x[1]};
#pragma unroll
    for (int j = 0; j < 2; ++j) store4(out + i + 4 * j, activation(kEpilogue, x[j], v[j]));
  }
}

__global__ void add_bias_kernel(const float* bias, int width, float* out) {
  await_inputs();
  out += size_t{blockIdx.x} * width;
  for (int i = 4 * thread_index(); i < width; i += 4 * thread_count()) {
    store4(out + i, load4(out + i) + load4(bias + i));
  }
}

}  // namespace

void activate(const Queue& queue, Epilogue epilogue, const Bf16* in, int rows, int width, Bf16* out) {
  using enum Epilogue;
  const int threads = threads_for(width / 8, kMostThreads);
  if (epilogue == kGeluTanh) launch<activate_kernel<kGeluTanh>>(queue, rows, threads, in, width, out);
  if (epilogue == kGeluErf) launch<activate_kernel<kGeluErf>>(queue, rows, threads, in, width, out);
  if (epilogue == kSwiGlu) launch<activate_kernel<kSwiGlu>>(queue, rows, threads, in, width, out);
}

void add_bias(const Queue& queue, const float* bias, int rows, int width, float* out) {
  launch<add_bias_kernel>(queue, rows, threads_for(width / 4, kMostThreads), bias, width, out);
}

}  // namespace swimbird::cuda
