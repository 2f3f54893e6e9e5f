// How weights lie in device memory.
//
// Every format is row-major, with whole groups of rows. Plain weights are bf16, which cuBLASLt reads as they are.
//
// A packed or FP8 weight is a small float: the sign, the low four exponent bits and the leading mantissa bits of a
// bf16. Masking it into place and multiplying by its row's factor gives a bf16 again. With three mantissa bits that
// is FP8 E4M3. With all seven and a power of two as the factor it is exact over 15 binades, and the few weights
// outside them are stored as zero and listed as escapes.
//
// An int4 weight is a level from -8 to 7, times a bf16 factor that 32 consecutive weights share.
//
// A warp reads kGroupRows rows by kStepColumns columns at a time. Lane i takes row i / 4 and four pieces of eight
// columns, at piece_column(). A compressed row is [step][vector][lane % 4] of 16 bytes, padded with zeros. For FP8 that
// only reorders the columns, so cuBLASLt reads those weights too, beside inputs in the same order.
#pragma once

#include <cstdint>

#include "base/bf16.h"

namespace swimbird::cuda {

enum class WeightFormat { kBf16, kPacked, kFp8, kInt4 };

inline constexpr int kGroupRows = 8;
inline constexpr int kStepColumns = 128;
inline constexpr int kPieces = 4;
inline constexpr int kPieceColumns = 8;

SB_HOST_DEVICE constexpr int piece_column(int step, int piece, int lane) {
  return step * kStepColumns + (piece * 4 + lane % 4) * kPieceColumns;
}

// Also the 16-byte vectors that hold a lane's four pieces.
SB_HOST_DEVICE constexpr int words_per_piece(WeightFormat format) {
  return format == WeightFormat::kBf16 ? 4 : format == WeightFormat::kPacked ? 3 : format == WeightFormat::kFp8 ? 2 : 1;
}

SB_HOST_DEVICE constexpr int row_vectors(WeightFormat format, int columns) {
  if (format == WeightFormat::kBf16) return columns / kPieceColumns;
  return ceil_div(columns, int{kStepColumns}) * 4 * words_per_piece(format);
}

struct Escape {
  int32_t column;
  float value;
};

struct WeightView {
  WeightFormat format;
  int rows;
  int columns;
  const void* data;
  const Bf16* factors;           // one for each row, padding included; for int4, see int4_factor_index
  const int32_t* escape_starts;  // packed: row r has escapes [escape_starts[r], escape_starts[r + 1])
  const Escape* escapes;
};

// Twelve bits: three pairs lie in place in three words, and the fourth is spread over the bits they leave free.
inline constexpr uint32_t kPackedBits = 0x87ff87ff;

SB_HOST_DEVICE void store_packed(const uint32_t (&pairs)[4], uint32_t* words) {
  words[0] = pairs[0] | (pairs[3] & 0x000f000f) << 11;
  words[1] = pairs[1] | (pairs[3] & 0x00f000f0) << 7;
  words[2] = pairs[2] | (pairs[3] & 0x07000700) << 3 | (pairs[3] & 0x80008000) >> 1;
}

SB_HOST_DEVICE uint32_t packed_pair(const uint32_t* words, int pair) {
  if (pair < 3) return words[pair] & kPackedBits;
  return (words[0] >> 11 & 0x000f000f) | (words[1] >> 7 & 0x00f000f0) | (words[2] >> 3 & 0x07000700) |
         (words[2] << 1 & 0x80008000);
}

// Four bits: a word is a piece, with its even columns in the low half. A factor serves the same piece of four lanes.
inline constexpr int kInt4Block = 4 * kPieceColumns;
inline constexpr int kInt4Offset = 8;  // added to each level
inline constexpr int kStepFactors = kGroupRows * kPieces;

SB_HOST_DEVICE constexpr int int4_shift(int column) { return column % 2 * 16 + column / 2 * 4; }

// Factors are [group][step][row][piece], so that a warp's lie together.
SB_HOST_DEVICE size_t int4_factor_index(int row, int step, int columns) {
  const size_t steps = ceil_div(columns, int{kStepColumns});
  return (row / kGroupRows * steps + step) * kStepFactors + row % kGroupRows * kPieces;
}

inline constexpr float kLargestFp8 = 448;
inline constexpr float kFp8Shrink = 0x1p-120f;  // E4M3's bits, read in a bf16's places, are this share of its value

// The scale of a row whose largest size is given. It is never zero.
SB_HOST_DEVICE float fp8_scale(float largest) { return largest / kLargestFp8 + 0x1p-100f; }

// The nearest E4M3, ties to even, in a bf16's places. Once shrunk, its subnormals are float32's.
SB_HOST_DEVICE uint32_t round_to_fp8(float value) {
  const float limited = value > kLargestFp8 ? kLargestFp8 : value < -kLargestFp8 ? -kLargestFp8 : value;
  const float shrunk = limited * kFp8Shrink;
  uint32_t bits;
  memcpy(&bits, &shrunk, sizeof bits);
  return (bits + 0x7ffff + (bits >> 20 & 1)) >> 16 & 0x87f0;
}

// Eight bits: a word has one pair in its odd bytes and the next in its even bytes.
SB_HOST_DEVICE uint32_t join_fp8(uint32_t first, uint32_t second) {
  return (first & 0x80008000) | (first & 0x07f007f0) << 4 | (second & 0x80008000) >> 8 | (second & 0x07f007f0) >> 4;
}

SB_HOST_DEVICE void store_fp8(const uint32_t (&pairs)[4], uint32_t* words) {
  for (int i = 0; i < 2; ++i) words[i] = join_fp8(pairs[2 * i], pairs[2 * i + 1]);
}

// The first of the four columns in a word of one of an FP8 row's vectors.
SB_HOST_DEVICE constexpr int fp8_column(int vector, int word) {
  return piece_column(vector / 8, vector / 4 % 2 * 2 + word / 2, vector) + word % 2 * 4;
}

SB_HOST_DEVICE uint32_t fp8_pair(const uint32_t* words, int pair) {
  const uint32_t word = words[pair / 2] << (pair % 2 * 8);
  return (word & 0x80008000) | (word >> 4 & 0x07f007f0);
}

}  // namespace swimbird::cuda
