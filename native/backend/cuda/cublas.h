// Large products, through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <map>
#include <optional>

#include "backend/backend.h"
#include "backend/cuda/owned.h"

namespace swimbird::cuda {

// out (+)= in × weightsᵀ + bias, all row-major and aligned to 16 bytes.
struct Product {
  const void* in;
  const void* weights;
  const Bf16* bias;  // optional, and only for a bf16 output
  void* out;
  int rows;
  int outputs;
  int columns;
  int out_stride;
  bool factors_are_fp8 = false;  // E4M3, with a multiple of 16 columns; otherwise bf16
  bool out_is_f32 = false;       // otherwise bf16
  bool accumulate = false;
  bool gelu = false;  // after the bias. The library's is the tanh form
};

class Cublas {
 public:
  static constexpr size_t kWorkspaceBytes = 32 << 20;  // what NVIDIA advises for Hopper

  explicit Cublas(cudaStream_t stream);

  // False if the library has no kernel for it.
  [[nodiscard]] bool multiply(const Product& product);

 private:
  using Key = std::tuple<int, int, int, int, bool, bool, bool, uintptr_t>;

  cudaStream_t stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference_;
  std::map<Key, std::optional<cublasLtMatmulAlgo_t>> algorithms_;  // bounded by the model's shapes × the row limit
  Memory workspace_;
};

}  // namespace swimbird::cuda
