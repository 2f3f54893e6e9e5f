#include "backend/cuda/cublas.h"

#include "backend/cuda/device.h"
#include "base/error.h"

namespace swimbird::cuda {
namespace {

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;

void check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed while ", doing, ": ", cublasLtGetStatusString(status));
}

// The library is column-major, so it sees each of our matrices transposed, and computes outᵀ = weights × inᵀ.
Layout describe(cudaDataType type, int rows, int columns, int stride) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, stride), "describing a matrix");
  return Layout(layout);
}

Operation describe_operation(const void* bias, bool gelu) {
  cublasLtMatmulDesc_t created = nullptr;
  check(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describing a product");
  Operation operation(created);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(created, attribute, &value, sizeof value), "describing a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{CUBLAS_OP_T});
  if (bias) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS});
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return operation;
}

// The heuristic goes by the bias's address, so an algorithm holds only for biases that are aligned alike.
uintptr_t alignment_of(const void* bias) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(bias) | 256;
  return bias ? address & (~address + 1) : 0;
}

}  // namespace

Cublas::Cublas(cudaStream_t stream) : stream_(stream), workspace_(allocate_device(kWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "starting");
  handle_.reset(handle);
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "starting");
  preference_.reset(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value), "starting");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  // The other ways of splitting a sum round its parts to bf16.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto matrix : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(matrix, uint32_t{16});
  }
}

bool Cublas::multiply(const Product& p) {
  const Operation operation = describe_operation(p.bias, p.gelu);
  const cudaDataType factor_type = p.factors_are_fp8 ? CUDA_R_8F_E4M3 : CUDA_R_16BF;
  const Layout weights = describe(factor_type, p.outputs, p.columns, p.columns);
  const Layout in = describe(factor_type, p.rows, p.columns, p.columns);
  const Layout out = describe(p.out_is_f32 ? CUDA_R_32F : CUDA_R_16BF, p.rows, p.outputs, p.out_stride);

  const Key key{p.rows,       p.outputs, p.columns,           p.out_stride, p.factors_are_fp8,
                p.out_is_f32, p.gelu,    alignment_of(p.bias)};
  auto known = algorithms_.find(key);
  if (known == algorithms_.end()) {
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation.get(), weights.get(), in.get(), out.get(), out.get(),
                                       preference_.get(), 1, &best, &found);
    // A combination of types that it lacks can count as either.
    if (status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_INVALID_VALUE)
      check(status, "choosing a kernel");
    const bool usable = status == CUBLAS_STATUS_SUCCESS && found > 0 && best.state == CUBLAS_STATUS_SUCCESS;
    known = algorithms_.emplace(key, usable ? std::optional(best.algo) : std::nullopt).first;
  }
  if (!known->second) return false;

  const float alpha = 1, beta = p.accumulate ? 1 : 0;
  check(cublasLtMatmul(handle_.get(), operation.get(), &alpha, p.weights, weights.get(), p.in, in.get(), &beta, p.out,
                       out.get(), p.out, out.get(), &*known->second, workspace_.get(), kWorkspaceBytes, stream_),
        "multiplying");
  return true;
}

}  // namespace swimbird::cuda
