#pragma once

#include <string>

namespace swimbird::cuda {

// Choices that change speed, and results only in where they are rounded. docs/gpu.md describes them.
struct Tuning {
  bool graphs = true;
  bool overlap = false;
  bool wgmma = false;
  bool fuse_norms = false;
  bool fp8_inputs = false;
  int small_rows = 16;  // plain weights meet more rows than this in cuBLASLt
};

// Reads a list such as "overlap,small-rows=8".
Tuning parse_tuning(const std::string& list);

}  // namespace swimbird::cuda
