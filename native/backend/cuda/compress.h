// Compresses weights on the host, into the formats of weight_formats.h.
#pragma once

#include <span>
#include <vector>

#include "backend/cuda/weight_formats.h"

namespace swimbird::cuda {

struct CompressedRows {
  std::vector<uint32_t> words;
  std::vector<Bf16> factors;
  std::vector<int32_t> escape_counts;  // of each row
  std::vector<Escape> escapes;
};

size_t factors_per_row(WeightFormat format, int columns);

// The bytes of one group of rows.
size_t group_bytes(WeightFormat format, int columns);

// `weights` is whole groups of rows.
CompressedRows compress(WeightFormat format, std::span<const Bf16> weights, int columns);

}  // namespace swimbird::cuda
