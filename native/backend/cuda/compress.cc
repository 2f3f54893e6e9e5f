#include "backend/cuda/compress.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace swimbird::cuda {
namespace {

constexpr int kSign = 0x8000;
constexpr int kMantissaBits = 7;
constexpr int kExponentBias = 127;

int exponent_of(Bf16 weight) { return weight.bits >> kMantissaBits & 255; }

// Each of these writes a row's small floats in bf16's bit positions, and returns the row's factor.

Bf16 narrow_exactly(std::span<const Bf16> row, uint16_t* codes, std::vector<Escape>& escapes) {
  // Exponents (base, base + 15] are kept. The fullest such window leaves out an outlier rather than the rest.
  constexpr int kWindow = 15;
  std::array<int, 256> counts{};
  for (const Bf16 weight : row) ++counts[exponent_of(weight)];
  int base = 0;
  for (int top = 1, covered = 0, most = 0; top <= kExponentBias + kWindow; ++top) {
    covered += counts[top] - (top > kWindow ? counts[top - kWindow] : 0);
    if (covered <= most) continue;
    most = covered;
    base = std::max(top - kWindow, 0);
  }
  for (size_t i = 0; i < row.size(); ++i) {
    const int exponent = exponent_of(row[i]) - base;
    const bool fits = exponent >= 1 && exponent <= kWindow;
    codes[i] = static_cast<uint16_t>(fits ? row[i].bits - (base << kMantissaBits) : 0);
    if (!fits && (row[i].bits & ~kSign) != 0) escapes.push_back({static_cast<int32_t>(i), to_float(row[i])});
  }
  return {static_cast<uint16_t>((base + kExponentBias) << kMantissaBits)};
}

Bf16 narrow_to_fp8(std::span<const Bf16> row, uint16_t* codes) {
  int largest_bits = 0;
  for (const Bf16 weight : row) largest_bits = std::max(largest_bits, weight.bits & ~kSign);
  const float largest = to_float({static_cast<uint16_t>(largest_bits)});
  const Bf16 factor = to_bf16(fp8_scale(largest) / kFp8Shrink);
  if (!std::isfinite(to_float(factor))) fail("A weight of ", largest, " is too large for fp8");
  const float inverse_scale = 1 / (to_float(factor) * kFp8Shrink);
  for (size_t i = 0; i < row.size(); ++i)
    codes[i] = static_cast<uint16_t>(round_to_fp8(to_float(row[i]) * inverse_scale));
  return factor;
}

void lay_out_row(WeightFormat format, std::span<const uint16_t> codes, uint32_t* out) {
  const int vectors = words_per_piece(format);
  for (int step = 0; step * kStepColumns < std::ssize(codes); ++step) {
    for (int lane = 0; lane < 4; ++lane) {
      uint32_t words[4 * kPieces];
      for (int piece = 0; piece < kPieces; ++piece) {
        uint32_t pairs[4];
        std::memcpy(pairs, &codes[piece_column(step, piece, lane)], sizeof pairs);
        (format == WeightFormat::kFp8 ? store_fp8 : store_packed)(pairs, words + piece * vectors);
      }
      for (int i = 0; i < vectors; ++i) std::copy_n(words + 4 * i, 4, out + ((step * vectors + i) * 4 + lane) * 4);
    }
  }
}

// Of the factors that take the block's extreme to about the last level, the one that leaves the least error.
Bf16 int4_factor(const float (&block)[kInt4Block], float (&levels)[kInt4Block]) {
  const float extreme = std::ranges::max(block, {}, [](float weight) { return std::abs(weight); });
  Bf16 best{};
  float least_error = INFINITY;
  for (const float level_of_extreme : {-8.f, -8.5f, -7.5f, 7.f}) {
    const Bf16 rounded = to_bf16(extreme / level_of_extreme);
    const float factor = to_float(rounded), inverse = std::abs(factor) > 0x1p-100f ? 1 / factor : 0;
    constexpr float kRounder = 0x1.8p23f;
    float tried[kInt4Block], errors[4] = {};  // in lanes, so that it vectorises
    for (int i = 0; i < kInt4Block; ++i) {
      tried[i] = std::min(std::max(block[i] * inverse + kRounder, kRounder - 8), kRounder + 7) - kRounder;
    }
    for (int i = 0; i < kInt4Block; i += 4) {
      for (int j = 0; j < 4; ++j) {
        const float miss = tried[i + j] * factor - block[i + j];
        errors[j] += miss * miss;
      }
    }
    const float error = errors[0] + errors[1] + errors[2] + errors[3];
    if (error >= least_error) continue;
    least_error = error;
    best = rounded;
    std::ranges::copy(tried, levels);
  }
  if (!std::isfinite(least_error)) fail("A weight of ", extreme, " is too large for int4");
  return best;
}

CompressedRows compress_to_int4(std::span<const Bf16> weights, int columns) {
  const int rows = static_cast<int>(weights.size() / columns), padded = round_up(columns, kStepColumns);
  CompressedRows out;
  out.words.resize(static_cast<size_t>(rows) * padded / kPieceColumns);
  out.factors.resize(rows * factors_per_row(WeightFormat::kInt4, columns));
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
    for (int first = 0; first < columns; first += kInt4Block) {
      float block[kInt4Block] = {}, levels[kInt4Block] = {};
      std::ranges::transform(weights.subspan(row * columns + first, std::min(kInt4Block, columns - first)), block,
                             to_float);
      const int step = first / kStepColumns, piece = first / kInt4Block % kPieces;
      out.factors[int4_factor_index(static_cast<int>(row), step, columns) + piece] = int4_factor(block, levels);
      uint32_t* words = &out.words[(row * padded + step * kStepColumns) / kPieceColumns + piece];
      for (int lane = 0; lane < 4; ++lane) {
        for (int i = 0; i < kPieceColumns; ++i) {
          words[lane * kPieces] |= static_cast<uint32_t>(levels[lane * kPieceColumns + i] + kInt4Offset)
                                   << int4_shift(i);
        }
      }
    }
  }
  return out;
}

}  // namespace

size_t factors_per_row(WeightFormat format, int columns) {
  if (format == WeightFormat::kInt4) return round_up(columns, kStepColumns) / kInt4Block;
  return format == WeightFormat::kBf16 ? 0 : 1;
}

size_t group_bytes(WeightFormat format, int columns) { return size_t{16} * kGroupRows * row_vectors(format, columns); }

CompressedRows compress(WeightFormat format, std::span<const Bf16> weights, int columns) {
  if (format == WeightFormat::kInt4) return compress_to_int4(weights, columns);
  const size_t rows = weights.size() / columns, row_words = 4 * row_vectors(format, columns);
  CompressedRows out;
  out.words.resize(rows * row_words);
  std::vector<uint16_t> codes(round_up(columns, kStepColumns));
  for (size_t index = 0; index < rows; ++index) {
    const auto row = weights.subspan(index * columns, columns);
    const size_t escapes_before = out.escapes.size();
    out.factors.push_back(format == WeightFormat::kFp8 ? narrow_to_fp8(row, codes.data())
                                                       : narrow_exactly(row, codes.data(), out.escapes));
    out.escape_counts.push_back(static_cast<int32_t>(out.escapes.size() - escapes_before));
    lay_out_row(format, codes, &out.words[index * row_words]);
  }
  return out;
}

}  // namespace swimbird::cuda
