// QK-norm, rotary embedding and the KV store, for the two kernels that do them. Sixteen lanes take a head, each with
// four elements of its first half and their partners in the second.
#pragma once

#include "backend/cuda/kernels/kv_layout.cuh"

namespace swimbird::cuda {

inline constexpr int kHeadLanes = kLargestHeadSize / 8;

// Reducing in double keeps far positions exact without sincosf's slow path through local memory.
__device__ __forceinline__ void find_angle(const Row& row, Frequency frequency, float* sin, float* cos) {
  constexpr double kTurnsPerRadian = 0.15915494309189535;
  const double turns = (static_cast<float>(row.position[frequency.axis]) * frequency.radians) * kTurnsPerRadian;
  sincospif(static_cast<float>(2 * (turns - rint(turns))), sin, cos);
}

// One lane's part of a head of `op.qkv`.
class HeadPart {
 public:
  // The whole warp calls it. Lanes without a head pass `present` as false.
  __device__ __forceinline__ HeadPart(const RotateAndStore& op, size_t row, int head, bool present)
      : op_(op), head_(head), half_(op.cache.shape.size / 2), active_(present && element() < half_) {
    const auto [heads, kv_heads, size] = op.cache.shape;
    if (active_) {
      const Bf16* in = op.qkv + (row * (heads + 2 * kv_heads) + head) * size;
      low_ = load4(in + element());
      high_ = load4(in + half_ + element());
    }
    squares_ = reduce_lanes<kHeadLanes>(total(low_ * low_ + high_ * high_), Sum());
  }

  static __device__ __forceinline__ int element() { return thread_index() % kHeadLanes * 4; }

  // The rest is for active lanes alone.
  __device__ __forceinline__ bool active() const { return active_; }
  __device__ __forceinline__ bool is_query() const { return head_ < op_.cache.shape.heads; }
  __device__ __forceinline__ bool is_value() const { return head_ >= op_.cache.shape.heads + op_.cache.shape.kv_heads; }

  // For queries and keys, with the angles from element() on.
  __device__ __forceinline__ void rotate(float4 sin, float4 cos) {
    if (const float* weight = is_query() ? op_.q_norm : op_.k_norm) {
      const float4 scale = splat(rsqrtf(__fdividef(squares_, 2 * half_) + op_.epsilon));
      low_ = low_ * scale * load4(weight + element());
      high_ = high_ * scale * load4(weight + half_ + element());
    }
    const float4 unrotated = low_;
    low_ = low_ * cos - high_ * sin;
    high_ = high_ * cos + unrotated * sin;
  }

  __device__ __forceinline__ void store_query(Bf16* query) const {
    store4(query + element(), low_);
    store4(query + half_ + element(), high_);
  }

  __device__ __forceinline__ void store_in_cache(int kv_index, int cached_size) const {
    const auto [heads, kv_heads, size] = op_.cache.shape;
    const int entry = kv_index % kPageTokens;
    Bf16* plane = plane_of(op_.cache, cached_size, kv_index / kPageTokens, (head_ - heads) % kv_heads,
                           is_value() ? kValues : kKeys);
    store4(plane + offset_in_plane(cached_size, entry, element()), low_);
    store4(plane + offset_in_plane(cached_size, entry, half_ + element()), high_);
    for (int padding = size + element(); padding < cached_size; padding += half_) {
      store4(plane + offset_in_plane(cached_size, entry, padding), splat(0));
    }
  }

 private:
  const RotateAndStore& op_;
  const int head_, half_;
  const bool active_;
  float4 low_{}, high_{};
  float squares_;
};

}  // namespace swimbird::cuda
