// An RMSNorm shared between the small products on either side of it, so that it needs no launch of its own.
//
// The product that adds to the residual stream also stores it times the norm's weight, and each block's sum of its
// squares. That leaves one scale for each row, which the next product applies to its sums. Neither main loop changes,
// and the input is rounded once, as it is after a whole norm.
#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace swimbird::cuda {

struct SplitNorm {
  enum Half { kNeither, kFirst, kSecond };

  Half half;
  const float* weight;
  float epsilon;
  Bf16* weighted;  // [row][width]
  float* squares;  // [row][block of the first product]

  // Whole warps call it, with kBlockColumns consecutive lanes for each row. Those that are not `active` add nothing.
  template <int kBlockColumns>
  __device__ void store_squares(int row, bool active, float value) const {
    const float sum = reduce_lanes<kBlockColumns>(active ? value * value : 0, Sum());
    if (active && lane_index() % kBlockColumns == 0) squares[row * gridDim.x + blockIdx.x] = sum;
  }

  // A whole warp calls it.
  template <int kBlockColumns>
  __device__ float scale_of(int row, int width) const {
    constexpr int kInFlight = 8;
    const int blocks = ceil_div(width, kBlockColumns);
    float sum = 0;
#pragma unroll 1
    for (int first = lane_index(); first < blocks; first += kInFlight * kWarp) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        sum += first + i * kWarp < blocks ? squares[row * blocks + first + i * kWarp] : 0;
      }
    }
    return rsqrtf(__fdividef(reduce_lanes(sum, Sum()), width) + epsilon);
  }
};

}  // namespace swimbird::cuda
