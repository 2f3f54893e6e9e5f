#include "backend/cuda/products.h"

#include <algorithm>

#include "backend/cuda/device.h"
#include "backend/cuda/device_matrix.h"
#include "base/error.h"

namespace swimbird::cuda {
namespace {

// Expanding moves more than three times the bytes of one small product, so three of those are cheaper.
constexpr int kMostRowsWithoutExpanding = 3 * kMostSmallProductRows;
constexpr size_t kSquaresBytes = kMostSplitNormSums * sizeof(float);

const WeightView& weights_of(const Linear& op) { return DeviceMatrix::view_of(op.weights); }

size_t output_bytes(Epilogue epilogue) {
  return epilogue == Epilogue::kF32 || epilogue == Epilogue::kAddF32 ? sizeof(float) : sizeof(Bf16);
}

size_t input_code_bytes(const Tuning& tuning, const WorkLimits& limits) {
  return tuning.fp8_inputs ? limits.linear_inputs + size_t{kStepColumns} * limits.rows : 0;  // rows are padded
}

template <class T>
T* advanced(T* pointer, size_t bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return pointer ? static_cast<Byte*>(pointer) + bytes : nullptr;
}

}  // namespace

Products::Products(const Queue& queue, const Tuning& tuning, size_t expansion_bytes, const WorkLimits& limits)
    : queue_(queue),
      tuning_(tuning),
      expansion_bytes_(expansion_bytes),
      cublas_(queue.stream),
      scratch_(allocate_device(limits.linear_outputs * sizeof(Bf16))),
      squares_(allocate_device(kSquaresBytes)),
      expanded_(allocate_device(expansion_bytes)),
      input_codes_(allocate_device(input_code_bytes(tuning, limits))),
      input_scales_(allocate_device(limits.rows * sizeof(float))) {}

size_t Products::bytes(const Tuning& tuning, size_t expansion_bytes, const WorkLimits& limits) {
  return Cublas::kWorkspaceBytes + limits.linear_outputs * sizeof(Bf16) + kSquaresBytes + expansion_bytes +
         input_code_bytes(tuning, limits) + limits.rows * sizeof(float);
}

// Logits keep their bf16 inputs.
bool Products::takes_fp8_inputs(const Linear& op) const {
  return tuning_.fp8_inputs && weights_of(op).format == WeightFormat::kFp8 && !op.bias && op.epilogue != Epilogue::kF32;
}

bool Products::is_small(const Linear& op) const {
  const WeightView& weights = weights_of(op);
  // A plain model's drafting copy has no buffer to expand into, and takes only a few rows.
  if (weights.format != WeightFormat::kBf16 && expansion_bytes_ == 0) return true;
  // cuBLASLt takes a bias only in its output's type.
  if (op.bias && !op.rounded_bias && output_bytes(op.epilogue) == sizeof(Bf16)) return true;
  const int most_small = weights.format == WeightFormat::kBf16 ? tuning_.small_rows
                         : takes_fp8_inputs(op)                ? kMostSmallProductRows
                                                               : kMostRowsWithoutExpanding;
  // An odd vocabulary leaves rows unaligned, which cuBLASLt's fast kernels refuse.
  return op.rows <= most_small || weights.rows % kGroupRows != 0;
}

void Products::run(const Linear& op) {
  const WeightView& weights = weights_of(op);
  if (is_small(op)) return run_small(op, weights);
  if (takes_fp8_inputs(op) && run_in_fp8(op, weights)) return;
  run_large(op, weights);
}

bool Products::run_fused(const NormedLinear& op) {
  const Norm& norm = op.norm;
  // Only a whole norm gives float32, which the feedback vector needs.
  const bool splits =
      !norm.bias && !norm.out_f32 && norm.rows <= kMostSmallProductRows && norm.width <= kWidestSplitNorm;
  if (!tuning_.fuse_norms || !splits || !op.addition || !is_small(*op.addition) || !is_small(op.product)) return false;
  small_products_around_norm(queue_, op, weights_of(*op.addition), weights_of(op.product),
                             reinterpret_cast<Bf16*>(scratch_.get()), reinterpret_cast<float*>(squares_.get()));
  return true;
}

void Products::run_small(const Linear& op, const WeightView& weights) {
  const size_t outputs = weights.rows / (op.epilogue == Epilogue::kSwiGlu ? 2 : 1);
  for (int first = 0; first < op.rows; first += kMostSmallProductRows) {
    Linear part = op;
    part.in += static_cast<size_t>(first) * weights.columns;
    part.rows = std::min(op.rows - first, kMostSmallProductRows);
    part.out = advanced(op.out, first * outputs * output_bytes(op.epilogue));
    small_product(queue_, part, weights);
  }
}

// False if cuBLASLt has no kernel for it.
bool Products::run_in_fp8(const Linear& op, const WeightView& weights) {
  const Fp8Rows inputs{input_codes_.get(), reinterpret_cast<float*>(input_scales_.get())};
  auto* sums = reinterpret_cast<Bf16*>(scratch_.get());
  quantize_inputs(queue_, op.in, op.rows, weights.columns, inputs);
  const bool multiplied = cublas_.multiply({.in = inputs.codes,
                                            .weights = weights.data,
                                            .bias = nullptr,
                                            .out = sums,
                                            .rows = op.rows,
                                            .outputs = weights.rows,
                                            .columns = round_up(weights.columns, kStepColumns),
                                            .out_stride = weights.rows,
                                            .factors_are_fp8 = true});
  if (multiplied) rescale_sums(queue_, op, weights, inputs.scales, sums);
  return multiplied;
}

void Products::run_large(const Linear& op, const WeightView& weights) {
  const bool gated = op.epilogue == Epilogue::kSwiGlu, plain = weights.format == WeightFormat::kBf16;
  const size_t element = output_bytes(op.epilogue);
  const bool is_wide = element == sizeof(float);
  auto* scratch = reinterpret_cast<Bf16*>(scratch_.get());
  auto* expanded = reinterpret_cast<Bf16*>(expanded_.get());
  void* out = gated ? scratch : op.out;
  // The library has no fast kernel for a bias beside a float32 output, so that one is added afterwards.
  const Bf16* bias = op.bias && !is_wide ? op.rounded_bias : nullptr;

  const size_t groups_that_fit = expansion_bytes_ / (sizeof(Bf16) * kGroupRows * weights.columns);
  const int slice = plain ? weights.rows : static_cast<int>(groups_that_fit) * kGroupRows;
  const auto part = [&](int first, bool gelu) {
    return Product{.in = op.in,
                   .weights = plain ? weights.data : expanded,
                   .bias = bias ? bias + first : nullptr,
                   .out = advanced(out, first * element),
                   .rows = op.rows,
                   .outputs = std::min(slice, weights.rows - first),
                   .columns = weights.columns,
                   .out_stride = weights.rows,
                   .out_is_f32 = is_wide,
                   .accumulate = op.epilogue == Epilogue::kAddF32,
                   .gelu = gelu};
  };
  // Only the encoder has this epilogue, and its weights are plain.
  if (plain && bias && op.epilogue == Epilogue::kGeluTanh && cublas_.multiply(part(0, /*gelu=*/true))) return;

  for (int first = 0; first < weights.rows; first += slice) {
    const Product product = part(first, /*gelu=*/false);
    if (!plain) expand_weights(queue_, weights, first, product.outputs, expanded);
    if (!cublas_.multiply(product)) {
      fail("cuBLASLt has no kernel for ", product.rows, " rows by ", product.outputs, " by ", product.columns);
    }
  }
  if (op.bias && is_wide) add_bias(queue_, op.bias, op.rows, weights.rows, static_cast<float*>(op.out));
  activate(queue_, op.epilogue, static_cast<const Bf16*>(out), op.rows, weights.rows / (gated ? 2 : 1),
           static_cast<Bf16*>(op.out));
}

}  // namespace swimbird::cuda
