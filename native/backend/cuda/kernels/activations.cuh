#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace swimbird::cuda {

__device__ __forceinline__ float times_sigmoid(float x, float of) {
  constexpr float kLog2E = 1.44269504f;
  return __fdividef(x, 1 + fast_exp2(-kLog2E * of));
}

// `x` is the gate and `value` its partner for kSwiGlu; the others ignore `value`.
__device__ __forceinline__ float activation(Epilogue epilogue, float x, float value) {
  switch (epilogue) {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    case Epilogue::kGeluTanh: return times_sigmoid(x, 1.59576912f * (x + 0.044715f * x * x * x));
    case Epilogue::kGeluErf: return 0.5f * x * (1 + erff(0.70710678f * x));
    case Epilogue::kSwiGlu: return times_sigmoid(x, x) * value;
    default: return x;
  }
}

__device__ __forceinline__ float4 activation(Epilogue epilogue, float4 x, float4 value) {
  return {activation(epilogue, x.x, value.x), activation(epilogue, x.y, value.y), activation(epilogue, x.z, value.z),
          activation(epilogue, x.w, value.w)};
}

}  // namespace swimbird::cuda
