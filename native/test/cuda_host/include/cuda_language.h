// The parts of CUDA C++ that the kernels use, as plain C++.
#pragma once

#include <math.h>

#include <bit>
#include <cstdint>
#include <utility>

#include "test/cuda_host/threads.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

// The real alignments, so that UBSan reports an access that a GPU would refuse.
struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }

inline void sincospif(float x, float* sine, float* cosine) {
  *sine = static_cast<float>(sin(x * M_PI));
  *cosine = static_cast<float>(cos(x * M_PI));
}

uint32_t atomicAdd(uint32_t* sum, uint32_t term);
inline uint32_t atomicInc(uint32_t* count, uint32_t most) {
  return std::exchange(*count, *count >= most ? 0 : *count + 1);
}
inline void __threadfence() {}

inline void __syncthreads() { cuda_host::block_barrier(); }

inline void __syncwarp() {
  cuda_host::warp_instruction([](void* const*) {}, nullptr);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  if (mask != 0xffffffff) cuda_host::fault("only whole-warp shuffles are emulated");
  struct Lane {
    T value;
    int source;
    T result;
  } own{value, source & (cuda_host::kLanes - 1), value};
  cuda_host::warp_instruction(
      [](void* const* lanes) {
        for (int i = 0; i < cuda_host::kLanes; ++i) {
          auto& lane = *static_cast<Lane*>(lanes[i]);
          lane.result = static_cast<Lane*>(lanes[lane.source])->value;
        }
      },
      &own);
  return own.result;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) ^ distance);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = static_cast<int>(threadIdx.x % cuda_host::kLanes);
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}
