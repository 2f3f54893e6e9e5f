// Runs each Linear by the route that suits its rows and its weights' format.
#pragma once

#include "backend/cuda/cublas.h"
#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/tuning.h"

namespace swimbird::cuda {

class Products {
 public:
  Products(const Queue& queue, const Tuning& tuning, size_t expansion_bytes, const WorkLimits& limits);
  static size_t bytes(const Tuning& tuning, size_t expansion_bytes, const WorkLimits& limits);

  void run(const Linear& op);

  // Runs it in two launches if it can, and otherwise does nothing.
  [[nodiscard]] bool run_fused(const NormedLinear& op);

 private:
  bool is_small(const Linear& op) const;
  bool takes_fp8_inputs(const Linear& op) const;
  void run_small(const Linear& op, const WeightView& weights);
  [[nodiscard]] bool run_in_fp8(const Linear& op, const WeightView& weights);
  void run_large(const Linear& op, const WeightView& weights);

  Queue queue_;
  Tuning tuning_;
  size_t expansion_bytes_;
  Cublas cublas_;
  Memory scratch_;   // a product before its epilogue, or a split norm's output
  Memory squares_;   // of a split norm
  Memory expanded_;  // compressed weights as bf16
  Memory input_codes_, input_scales_;
};

}  // namespace swimbird::cuda
