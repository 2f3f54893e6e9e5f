#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/bf16.h"

namespace {

float from_e4m3(uint8_t code) {
  const int exponent = code >> 3 & 15, mantissa = code & 7;
  if (exponent == 15 && mantissa == 7) return NAN;
  const float size = exponent == 0 ? std::ldexp(1.f * mantissa, -9) : std::ldexp(8.f + mantissa, exponent - 10);
  return code >> 7 ? -size : size;
}

}  // namespace

struct HostLtHandle {};

struct HostLayout {
  cudaDataType type;
  uint64_t rows, columns, leading;

  size_t element_bytes() const { return type == CUDA_R_32F ? 4 : type == CUDA_R_16BF ? 2 : 1; }
  bool operator==(const HostLayout&) const = default;

  bool holds(const void* data, uint32_t alignment) const {
    return reinterpret_cast<uintptr_t>(data) % alignment == 0 && leading * element_bytes() % 16 == 0 &&
           cuda_host::is_device_memory(data, ((columns - 1) * leading + rows) * element_bytes());
  }

  float get(const void* data, size_t row, size_t column) const {
    const size_t i = column * leading + row;
    if (type == CUDA_R_8F_E4M3) return from_e4m3(static_cast<const uint8_t*>(data)[i]);
    return type == CUDA_R_32F ? static_cast<const float*>(data)[i]
                              : to_float(static_cast<const swimbird::Bf16*>(data)[i]);
  }

  void put(void* data, size_t row, size_t column, float value) const {
    const size_t i = column * leading + row;
    if (type == CUDA_R_32F) static_cast<float*>(data)[i] = value;
    if (type == CUDA_R_16BF) static_cast<swimbird::Bf16*>(data)[i] = swimbird::to_bf16(value);
  }

  std::vector<float> widened(const void* data) const {
    std::vector<float> values(rows * columns);
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = 0; row < rows; ++row) values[column * rows + row] = get(data, row, column);
    }
    return values;
  }
};

struct HostOperation {
  int32_t transpose_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct HostPreference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = 7;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

namespace {

template <class T>
cublasStatus_t create(T** handle, T value = {}) {
  *handle = new T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(T* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// Only aᵀ × b is emulated.
bool agree(const HostOperation& operation, const HostLayout& a, const HostLayout& b, const HostLayout& c,
           const HostLayout& d) {
  return operation.transpose_a == CUBLAS_OP_T && a.type != CUDA_R_32F && b.type == a.type && a.rows == b.rows &&
         d.rows == a.columns && d.columns == b.columns && c == d;
}

__attribute__((no_sanitize("address", "undefined"))) float dot(const float* a, const float* b, size_t count) {
  float sums[8] = {};
  for (size_t i = 0; i < count; i += 8) {
    for (size_t j = 0; j < 8; ++j) sums[j] += a[i + j] * b[i + j];
  }
  for (size_t j = 1; j < 8; ++j) sums[0] += sums[j];
  return sums[0];
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "invalid value";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  if (leading < static_cast<int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout, {type, rows, columns, static_cast<uint64_t>(leading)});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t, cudaDataType scale_type) {
  return scale_type == CUDA_R_32F ? create(operation) : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation->transpose_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation->epilogue, value, bytes);
  return assign(operation->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) { return create(preference); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(preference->workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(preference->reductions, value, bytes);
  return assign(preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  if (wanted < 1 || !agree(*operation, *a, *b, *c, *d)) return CUBLAS_STATUS_INVALID_VALUE;
  if (d->type == CUDA_R_32F && operation->bias) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (operation->epilogue == CUBLASLT_EPILOGUE_GELU_BIAS && d->columns % 2 == 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (a->type == CUDA_R_8F_E4M3 && (a->rows % 16 != 0 || d->rows == 8)) return CUBLAS_STATUS_NOT_SUPPORTED;
  results[0] = {
      {d->rows, d->columns, a->rows, a->type, d->type, operation->epilogue, std::ranges::max(preference->alignments)},
      CUBLAS_STATUS_SUCCESS};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const HostLayout left = *a_layout, right = *b_layout, out = *d_layout;
  const uint32_t alignment = algorithm->alignment;
  const void* bias = operation->epilogue & CUBLASLT_EPILOGUE_BIAS ? operation->bias : nullptr;
  const bool gelu = operation->epilogue == CUBLASLT_EPILOGUE_GELU_BIAS;
  if (!agree(*operation, left, right, *c_layout, out) ||
      *algorithm !=
          cublasLtMatmulAlgo_t{out.rows, out.columns, left.rows, left.type, out.type, operation->epilogue, alignment} ||
      !left.holds(a, alignment) || !right.holds(b, alignment) || !out.holds(c, alignment) || !out.holds(d, alignment) ||
      (bias && !HostLayout{out.type, out.rows, 1, out.leading}.holds(bias, 16)) ||
      !cuda_host::is_device_memory(workspace, workspace_bytes)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const float scale = *static_cast<const float*>(alpha), keep = *static_cast<const float*>(beta);
  const size_t terms = left.rows - (cuda_host::machine().fault == cuda_host::Fault::kLibraryProduct ? 8 : 0);
  cuda_host::enqueue(stream, [=] {
    const std::vector<float> x = left.widened(a), y = right.widened(b);
    for (size_t n = 0; n < out.columns; ++n) {
      for (size_t m = 0; m < out.rows; ++m) {
        const float product = dot(&x[m * left.rows], &y[n * left.rows], terms);
        const float sum =
            scale * product + (keep != 0 ? keep * out.get(c, m, n) : 0) + (bias ? out.get(bias, m, 0) : 0);
        out.put(d, m, n, gelu ? sum / 2 * (1 + std::tanh(0.79788456f * (sum + 0.044715f * sum * sum * sum))) : sum);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
