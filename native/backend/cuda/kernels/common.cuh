// Launching, vector access and reductions.
#pragma once

#include <algorithm>
#include <type_traits>

#include "backend/cuda/check.h"
#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/kernels/ptx.cuh"

namespace swimbird::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

struct NoSharedMemory {};

// `Shared` is the layout that the kernel asks shared_memory() for.
template <auto kKernel, class Shared = NoSharedMemory, class... Arguments>
void launch(const Queue& queue, dim3 blocks, int threads, const Arguments&... arguments) {
  constexpr int kSharedBytes = std::is_empty_v<Shared> ? 0 : static_cast<int>(sizeof(Shared));
  static_assert(kSharedBytes <= 99 << 10, "more than a block may have on compute capability 8.6 and 8.9");
  if constexpr (kSharedBytes > 48 << 10) {
    static const cudaError_t raised =
        cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
    check(raised, "raising a kernel's shared memory");
  }
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return;
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = blocks;
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = kSharedBytes;
  config.stream = queue.stream;
  config.attrs = &overlap;
  config.numAttrs = queue.overlap ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kKernel, arguments...), "launching a kernel");
}

// Whole warps, enough for one item each up to `most`.
inline int threads_for(int items, int most) { return std::clamp(round_up(items, kWarp), kWarp, most); }

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int thread_count() { return static_cast<int>(blockDim.x); }
__device__ __forceinline__ int lane_index() { return thread_index() % kWarp; }
__device__ __forceinline__ int warp_index() { return thread_index() / kWarp; }

// Four consecutive values, aligned to their whole size.
__device__ __forceinline__ float4 load4(const float* from) { return *reinterpret_cast<const float4*>(from); }
__device__ __forceinline__ void store4(float* to, float4 v) { *reinterpret_cast<float4*>(to) = v; }

__device__ __forceinline__ float4 load4(const Bf16* from) {
  const uint2 pairs = *reinterpret_cast<const uint2*>(from);
  return {__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xffff0000), __uint_as_float(pairs.y << 16),
          __uint_as_float(pairs.y & 0xffff0000)};
}

__device__ __forceinline__ void store4(Bf16* to, float4 v) {
  *reinterpret_cast<uint2*>(to) = uint2{pack_bf16(v.x, v.y), pack_bf16(v.z, v.w)};
}

__device__ __forceinline__ float4 splat(float v) { return {v, v, v, v}; }
__device__ __forceinline__ float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ __forceinline__ float4 operator-(float4 a, float4 b) { return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w}; }
__device__ __forceinline__ float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
__device__ __forceinline__ float total(float4 v) { return (v.x + v.y) + (v.z + v.w); }

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
  template <class Integer>
  __device__ Integer operator()(Integer a, Integer b) const {
    return a > b ? a : b;
  }
};

// Combines each aligned group of kLanes lanes. The whole warp must call it, and every lane gets its group's result.
template <int kLanes = kWarp, class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Every thread gets the result. `scratch` is free again on return.
template <class T, class Combine>
__device__ __forceinline__ T reduce_block(T value, T identity, Combine combine, T (&scratch)[kWarp]) {
  value = reduce_lanes(value, combine);
  if (lane_index() == 0) scratch[warp_index()] = value;
  __syncthreads();
  value = lane_index() < thread_count() / kWarp ? scratch[lane_index()] : identity;
  __syncthreads();
  return reduce_lanes(value, combine);
}

}  // namespace swimbird::cuda
