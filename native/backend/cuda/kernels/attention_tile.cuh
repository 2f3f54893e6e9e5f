// Flash attention for one warp: sixteen queries in registers meet a tile of keys and values in shared memory, under
// a running softmax. A lane holds parts of queries lane / 4 and lane / 4 + 8, called its two halves.
#pragma once

#include <cfloat>
#include <cmath>

#include "backend/cuda/kernels/kv_layout.cuh"

namespace swimbird::cuda {

inline constexpr int kTileQueries = 16;

// Scores are kept in base-2 units.
inline float score_scale(int head_size) { return static_cast<float>(1 / (std::log(2.0) * std::sqrt(head_size))); }

// Calls `function` with the cached head size as a compile-time constant.
template <class Function>
void with_cached_size(int head_size, Function function) {
  switch (cached_head_size(head_size)) {
    case 32: return function(std::integral_constant<int, 32>());
    case 64: return function(std::integral_constant<int, 64>());
    case 72: return function(std::integral_constant<int, 72>());
    default: return function(std::integral_constant<int, 128>());
  }
}

// Planes as kv_layout.cuh has them. Size 72 is four and a half steps of 16: the last step reads on into the next
// eight keys or the first values. They are finite, so wgmma can multiply them by the query's zero padding.
template <int kSize, int kPages>
struct alignas(128) KvTile {
  static constexpr int kPlaneVectors = kPageTokens * kSize / 8;
  uint4 vectors[2 * kPages * kPlaneVectors];

  __device__ uint4* plane(int which, int page = 0) { return vectors + (which * kPages + page) * kPlaneVectors; }
};

template <int kSize>
struct Queries {
  static constexpr int kSteps = (kSize + 15) / 16;
  static constexpr int kChunks = kSize / 8;

  uint32_t q[kSteps][4];
  float out[kChunks][4];  // not yet divided by the sum
  float max[2];
  float sum[2];  // this lane's share

  // Query i is at first + i * stride. Those from `count` on, and elements from `size` on, are zero.
  __device__ __forceinline__ void start(const Bf16* first, size_t stride, int count, int size) {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const int query = lane_index() / 4 + i % 2 * 8, element = i / 2 * 8 + lane_index() % 4 * 2;
      const bool valid = query < count && element < size;
      q[i / 4][i % 4] = valid ? *reinterpret_cast<const uint32_t*>(first + query * stride + element) : 0;
    }
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) out[i / 4][i % 4] = 0;
    max[0] = max[1] = -FLT_MAX;  // finite, since a query may see no key of a tile
    sum[0] = sum[1] = 0;
  }

  // Turns a tile's scores into odds, as left operands, and rescales what came before.
  template <int kPages>
  __device__ __forceinline__ void soften(float (&scores)[2 * kPages][4], float scale, uint32_t (&odds)[kPages][4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float best = -INFINITY;
#pragma unroll
      for (int i = 0; i < 2 * kPages; ++i) best = fmaxf(best, fmaxf(scores[i][2 * half], scores[i][2 * half + 1]));
      best = fmaxf(max[half], reduce_lanes<4>(best, Max()) * scale);
      const float fade = fast_exp2(max[half] - best);
      max[half] = best;
      sum[half] *= fade;
#pragma unroll
      for (int i = 0; i < 2 * kChunks; ++i) out[i / 2][2 * half + i % 2] *= fade;
#pragma unroll
      for (int i = 0; i < 2 * kPages; ++i) {
        const float first = fast_exp2(scores[i][2 * half] * scale - best);
        const float second = fast_exp2(scores[i][2 * half + 1] * scale - best);
        sum[half] += first + second;
        odds[i / 2][i % 2 * 2 + half] = pack_bf16(first, second);
      }
    }
  }
};

// Hides all but the tile's first `upper` keys from this lane's first half, and `lower` from its second.
template <int kGroups>
__device__ __forceinline__ void hide_keys(float (&scores)[kGroups][4], int upper, int lower) {
#pragma unroll
  for (int i = 0; i < 4 * kGroups; ++i) {
    const int key = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
    if (key >= (i % 4 < 2 ? upper : lower)) scores[i / 4][i % 4] = -INFINITY;
  }
}

// Attention's two products with mma, for kSets of sixteen queries that share each matrix loaded.
struct WarpProducts {
  static __device__ __forceinline__ void publish_tile() {}

  template <int kSize, int kPages, int kSets>
  static __device__ __forceinline__ void score(Queries<kSize> (&sets)[kSets], KvTile<kSize, kPages>& tile,
                                               float (&scores)[kSets][2 * kPages][4]) {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < kSets * 2 * kPages * 4; ++i) scores[i / (8 * kPages)][i / 4 % (2 * kPages)][i % 4] = 0;
#pragma unroll
    for (int step = 0; step < Queries<kSize>::kSteps; ++step) {
#pragma unroll
      for (int page = 0; page < kPages; ++page) {
        uint32_t keys[4];
        load_matrices(keys, tile.plane(kKeys, page) + lane / 16 * kSize + step * 16 + lane % 16);
#pragma unroll
        for (int i = 0; i < 2 * kSets; ++i) {
          const uint32_t(&q)[4] = sets[i / 2].q[step];
          float(&sums)[4] = scores[i / 2][2 * page + i % 2];
          const uint32_t* key = keys + i % 2 * 2;
          step * 16 + 8 < kSize ? mma(sums, q, key[0], key[1]) : half_mma(sums, q[0], q[1], key[0]);
        }
      }
    }
  }

  template <int kSize, int kPages, int kSets>
  static __device__ __forceinline__ void blend(Queries<kSize> (&sets)[kSets], KvTile<kSize, kPages>& tile,
                                               uint32_t (&odds)[kSets][kPages][4]) {
    constexpr int kChunks = Queries<kSize>::kChunks;
    const int lane = lane_index();
#pragma unroll
    for (int page = 0; page < kPages; ++page) {
#pragma unroll
      for (int chunk = 0; chunk < kChunks; chunk += 2) {
        const int next = chunk + 1 < kChunks ? 1 : 0;
        uint32_t values[4];
        load_matrices_transposed(
            values, tile.plane(kValues, page) + lane / 8 % 2 * kSize + (chunk + lane / 16 * next) * 8 + lane % 8);
#pragma unroll
        for (int set = 0; set < kSets; ++set) {
          mma(sets[set].out[chunk], odds[set][page], values[0], values[1]);
          if (next) mma(sets[set].out[chunk + next], odds[set][page], values[2], values[3]);
        }
      }
    }
  }
};

}  // namespace swimbird::cuda
