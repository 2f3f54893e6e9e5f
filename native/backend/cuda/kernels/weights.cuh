// A lane's walk along one group of rows, in any of the formats of weight_formats.h.
#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace swimbird::cuda {

// Calls `function` with the format as a compile-time constant.
template <class Function>
void with_format(WeightFormat format, Function function) {
  using enum WeightFormat;
  switch (format) {
    case kBf16: return function(std::integral_constant<WeightFormat, kBf16>());
    case kPacked: return function(std::integral_constant<WeightFormat, kPacked>());
    case kFp8: return function(std::integral_constant<WeightFormat, kFp8>());
    case kInt4: return function(std::integral_constant<WeightFormat, kInt4>());
  }
}

// Positions are relative to a step that advance() moves, so that each address is one register pair and a constant.
template <WeightFormat kFormat>
class WeightReader {
  static constexpr bool kPlain = kFormat == WeightFormat::kBf16;
  static constexpr bool kInt4 = kFormat == WeightFormat::kInt4;
  static constexpr int kWeightVectors = words_per_piece(kFormat);
  static constexpr int kVectorStride = 4;  // a row's lanes
  static constexpr int kStepFactorVectors = kStepFactors * sizeof(Bf16) / sizeof(uint4);

 public:
  static constexpr int kVectors = kWeightVectors + kInt4;  // int4's last has the factors of two rows

  // A warp's share of one step, in shared memory. A lane reads only what it fetched, so no barrier is needed.
  struct Slot {
    uint4 vectors[kVectors][kWarp];
  };

  // A lane's four pieces of one step.
  struct Chunk {
    uint32_t words[4 * kVectors];
  };

  __device__ void open(const WeightView& weights, int group, int step) {
    const int row = group * kGroupRows + lane_index() / 4;
    at_ = static_cast<const uint4*>(weights.data) + static_cast<size_t>(row) * row_vectors(kFormat, weights.columns) +
          lane_index() % 4;
    if constexpr (kInt4) {
      factors_ = reinterpret_cast<const uint4*>(weights.factors + int4_factor_index(row & ~1, 0, weights.columns));
    } else if constexpr (!kPlain) {
      factor_ = weights.factors[row].bits * 0x10001u;
    }
    advance(step);
  }

  __device__ void advance(int steps) {
    at_ += steps * kWeightVectors * kVectorStride;
    if constexpr (kInt4) factors_ += steps * kStepFactorVectors;
  }

  // `columns_left` counts from this lane's first column of the current step. Past them it gives zeros.
  __device__ void fetch(int steps_ahead, int columns_left, Slot& to) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const uint4* from = i < kWeightVectors ? at_ + (steps_ahead * kWeightVectors + i) * kVectorStride
                                             : factors_ + steps_ahead * kStepFactorVectors;
      stream_async(&to.vectors[i][lane_index()], from, piece_column(steps_ahead, kPlain ? i : 0, 0) < columns_left);
    }
  }

  // Once the fetch has been waited for. The slot is then free for the next.
  static __device__ Chunk take(const Slot& from) {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const uint4 vector = from.vectors[i][lane_index()];
      chunk.words[4 * i] = vector.x;
      chunk.words[4 * i + 1] = vector.y;
      chunk.words[4 * i + 2] = vector.z;
      chunk.words[4 * i + 3] = vector.w;
    }
    return chunk;
  }

  // Eight bf16 weights.
  __device__ uint4 piece(const Chunk& chunk, int index) const {
    const uint32_t* words = chunk.words + index * kWeightVectors;
    uint32_t factor = factor_;
    if constexpr (kInt4) {
      const uint32_t two = lane_index() / 4 % 2 ? chunk.words[6 + index / 2] : chunk.words[4 + index / 2];
      factor = (two >> index % 2 * 16 & 0xffff) * 0x10001u;
    }
    return {pair(words, 0, factor), pair(words, 1, factor), pair(words, 2, factor), pair(words, 3, factor)};
  }

 private:
  static __device__ uint32_t pair(const uint32_t* words, int index, uint32_t factor) {
    if constexpr (kPlain) {
      return words[index];
    } else if constexpr (kInt4) {
      // As the mantissa of 128, a nibble counts in ones. Taking 128 + kInt4Offset away leaves its level.
      constexpr uint32_t k128 = 0x43004300, kOne = 0x3f803f80, kMinus136 = 0xc308c308;
      const uint32_t biased = (words[0] >> int4_shift(2 * index) & 0x000f000f) | k128;
      return multiply_bf16_pairs(multiply_bf16_pairs(biased, kOne, kMinus136), factor);
    } else {
      return multiply_bf16_pairs(kFormat == WeightFormat::kFp8 ? fp8_pair(words, index) : packed_pair(words, index),
                                 factor);
    }
  }

  const uint4* at_;
  const uint4* factors_ = nullptr;  // int4
  uint32_t factor_ = 0;             // packed and FP8
};

}  // namespace swimbird::cuda
