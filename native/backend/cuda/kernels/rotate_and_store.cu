// QK-norm, rotary embedding and the KV store in one pass. A block takes several heads of a row, which share its angles.
#include "backend/cuda/kernels/rotary.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kMostThreads = 256;

struct alignas(16) Angles {
  float cos[kLargestHeadSize / 2];
  float sin[kLargestHeadSize / 2];
};

__global__ void __launch_bounds__(kMostThreads) rotate_kernel(const RotateAndStore op, int cached_size, bool overlap) {
  await_inputs(overlap);
  auto& angles = shared_memory<Angles>();
  const auto [heads, kv_heads, size] = op.cache.shape;
  const Row& row = op.rows[blockIdx.x];
  const int head = (static_cast<int>(blockIdx.y) * thread_count() + thread_index()) / kHeadLanes;
  for (int i = thread_index(); i < size / 2; i += thread_count()) {
    find_angle(row, op.frequencies[i], &angles.sin[i], &angles.cos[i]);
  }
  HeadPart part(op, blockIdx.x, head, head < heads + 2 * kv_heads);
  __syncthreads();
  if (!part.active()) return;
  if (!part.is_value()) part.rotate(load4(angles.sin + part.element()), load4(angles.cos + part.element()));
  if (part.is_query()) return part.store_query(op.q + (size_t{blockIdx.x} * heads + head) * size);
  part.store_in_cache(row.kv_index, cached_size);
}

}  // namespace

void rotate_and_store(const Queue& queue, const RotateAndStore& op) {
  const HeadShape shape = op.cache.shape;
  const int lanes = (shape.heads + 2 * shape.kv_heads) * kHeadLanes, threads = threads_for(lanes, kMostThreads);
  launch<rotate_kernel, Angles>(queue, dim3(op.count, ceil_div(lanes, threads)), threads, op,
                                cached_head_size(shape.size), queue.overlap);
}

}  // namespace swimbird::cuda
