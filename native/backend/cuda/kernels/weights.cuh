// A lane's walk along one group of rows, in any of the formats of weight_formats.h.
#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace swimbird::cuda {

// Positions are relative to a step that advance() moves, so that each address is one register pair and a constant.
template <WeightFormat kFormat>
class WeightReader {
  static constexpr int kVectors = words_per_piece(kFormat);
  static constexpr bool kPlain = kFormat == WeightFormat::kBf16;
  static constexpr int kVectorStride = 4;  // a row's lanes

 public:
  // A lane's four pieces of one step.
  struct Chunk {
    uint32_t words[4 * kVectors];
  };

  __device__ void open(const WeightView& weights, int group, int step) {
    const int row = group * kGroupRows + lane_index() / 4;
    at_ = static_cast<const uint4*>(weights.data) + static_cast<size_t>(row) * row_vectors(kFormat, weights.columns) +
          lane_index() % 4;
    if constexpr (!kPlain) factor_ = weights.factors[row].bits * 0x10001u;
    advance(step);
  }

  __device__ void advance(int steps) { at_ += steps * kVectors * kVectorStride; }

  // `columns_left` counts from this lane's first column of the current step. Past them it gives zeros.
  __device__ Chunk load(int steps_ahead, int columns_left) const {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const bool valid = piece_column(steps_ahead, kPlain ? i : 0, 0) < columns_left;
      const uint4 vector = valid ? load_streaming(at_ + (steps_ahead * kVectors + i) * kVectorStride) : uint4{};
      chunk.words[4 * i] = vector.x;
      chunk.words[4 * i + 1] = vector.y;
      chunk.words[4 * i + 2] = vector.z;
      chunk.words[4 * i + 3] = vector.w;
    }
    return chunk;
  }

  // Eight bf16 weights.
  __device__ uint4 piece(const Chunk& chunk, int index) const {
    const uint32_t* words = chunk.words + index * kVectors;
    return {pair(words, 0), pair(words, 1), pair(words, 2), pair(words, 3)};
  }

 private:
  __device__ uint32_t pair(const uint32_t* words, int index) const {
    if constexpr (kPlain) {
      return words[index];
    } else {
      return multiply_bf16_pairs(kFormat == WeightFormat::kFp8 ? fp8_pair(words, index) : packed_pair(words, index),
                                 factor_);
    }
  }

  const uint4* at_;
  uint32_t factor_;
};

}  // namespace swimbird::cuda
