#include "backend/cuda/cuda_backend.h"

#include <algorithm>

#include "backend/cuda/device.h"
#include "backend/cuda/device_matrix.h"
#include "backend/cuda/products.h"
#include "base/error.h"

namespace swimbird {
namespace cuda {
namespace {

// For cuBLASLt's kernels, the graphs and the allocator's rounding, all of which come after the engine has planned.
constexpr size_t kHeldBackBytes = size_t{1} << 30;

WeightFormat requested_format(const BackendOptions& options) {
  const bool packs = options.pack_weights.value_or(false);
  if (options.quantization.empty()) return packs ? WeightFormat::kPacked : WeightFormat::kBf16;
  if (options.quantization != "fp8") {
    fail<std::invalid_argument>("The CUDA back end has no ", options.quantization, " quantization. It offers fp8");
  }
  if (packs) fail<std::invalid_argument>("Weights can be packed or quantized, but not both");
  return WeightFormat::kFp8;
}

Tuning requested_tuning(const BackendOptions& options, const Device& device) {
  Tuning tuning = parse_tuning(options.tuning);
  const auto refuse = [&](const char* name, const char* capability) {
    fail<std::invalid_argument>("CUDA tuning \"", name, "\" needs a card and a build for compute capability ",
                                capability, ". ", device.name, " has ", device.major, '.', device.minor);
  };
  if (tuning.overlap && !device.instructions.overlap) refuse("overlap", "9.0 or later");
  if (tuning.wgmma && !device.instructions.wgmma) refuse("wgmma", "9.0");
  if (tuning.fp8_inputs && std::pair{device.major, device.minor} < std::pair{8, 9})
    refuse("fp8-inputs", "8.9 or later");
  if (tuning.fp8_inputs && requested_format(options) != WeightFormat::kFp8) {
    fail<std::invalid_argument>("CUDA tuning \"fp8-inputs\" needs --quantization fp8");
  }
  if (requested_format(options) == WeightFormat::kBf16) tuning.expansion_bytes = 0;
  return tuning;
}

void check_heads(HeadShape shape) {
  if (shape.size % 8 != 0 || shape.size > kLargestHeadSize) {
    fail("The CUDA back end takes head sizes that are multiples of 8 up to ", kLargestHeadSize, ", not ", shape.size);
  }
  if (shape.heads > kMostHeadsPerKvHead * shape.kv_heads) {
    fail("The CUDA back end takes at most ", kMostHeadsPerKvHead, " query heads to a KV head, not ",
         shape.heads / shape.kv_heads);
  }
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const BackendOptions& options, const Device& device)
      : threads_(options.threads),
        format_(requested_format(options)),
        tuning_(requested_tuning(options, device)),
        stream_(tuning_.staging_bytes),
        queue_{stream_.get(), device.multiprocessors, tuning_.overlap, tuning_.wgmma},
        info_{.device = "cuda",
              .name = device.name,
              .available_bytes = device.free_bytes - std::min(device.free_bytes, kHeldBackBytes),
              .steps_in_flight = 2,
              .max_batch_tokens = 4096,
              .max_sequences = 128,
              // 40 ms at an estimate of attention's rate, the slowest part: 300 TFLOP/s on an H100's 132.
              .flops_beside_decode = 0.04 * device.multiprocessors * (device.major >= 9 ? 2.3e12 : 1.2e12),
              .kv_fills_memory = true,
              .compresses_encoder = false} {}

  const BackendInfo& info() const override { return info_; }

  Memory allocate(size_t bytes) override { return allocate_device(bytes); }
  Memory allocate_host(size_t bytes) override { return allocate_pinned(bytes); }
  size_t matrix_bytes(MatrixShape shape) const override { return DeviceMatrix::bytes(shape, format_of(shape)); }

  std::unique_ptr<Matrix> load_matrix(MatrixShape shape, const RowReader& read) override {
    return std::make_unique<DeviceMatrix>(shape, format_of(shape), read, stream_, threads_);
  }

  size_t kv_page_bytes(HeadShape shape) const override {
    return sizeof(Bf16) * 2 * shape.kv_heads * kPageTokens * cached_head_size(shape.size);
  }

  size_t workspace_bytes(const WorkLimits& limits) const override {
    return Products::bytes(tuning_, limits) + partials_bytes(limits);
  }

  void reserve_workspace(const WorkLimits& limits) override {
    check_heads(limits.decoder_heads);
    check_heads(limits.encoder_heads);
    products_.emplace(queue_, tuning_, limits);
    partials_ = allocate_device(partials_bytes(limits));
  }

  void upload(void* to, const void* host, size_t bytes) override { stream_.upload(to, host, bytes); }
  void download(void* host, const void* from, size_t bytes) override { stream_.download(host, from, bytes); }
  void copy(void* to, const void* from, size_t bytes) override { stream_.copy(to, from, bytes); }

  void run(const Linear& op) override { products_.value().run(op); }
  void run(const Norm& op) override { norm(queue_, op); }
  void run(const Patchify& op) override { patchify(queue_, op); }
  void run(const GatherInputs& op) override { gather_inputs(queue_, op, DeviceMatrix::view_of(op.embeddings)); }
  void run(const AddImageRows& op) override { add_image_rows(queue_, op); }
  void run(const GatherRows& op) override { gather_rows(queue_, op); }
  void run(const RotateAndStore& op) override { rotate_and_store(queue_, op); }
  void run(const Sample& op) override { sample(queue_, op); }

  void run(const Attention& op) override {
    decode_attention(queue_, op, reinterpret_cast<float*>(partials_.get()));
    prefill_attention(queue_, op);
  }

  void run_together(const NormedLinear& op) override {
    if (!products_.value().run_fused(op)) Backend::run_together(op);
  }

  void replay(int key, const std::function<void()>& enqueue) override {
    tuning_.graphs ? stream_.replay(key, enqueue) : enqueue();
  }

  uint64_t mark() override { return stream_.mark(); }
  void wait(uint64_t mark) override { stream_.wait(mark); }

 private:
  // Rows are looked up only in plain weights.
  WeightFormat format_of(MatrixShape shape) const {
    return shape.quantizable && !shape.lookup ? format_ : WeightFormat::kBf16;
  }

  size_t partials_bytes(const WorkLimits& limits) const {
    return decode_attention_bytes(queue_.multiprocessors, limits.runs, limits.decoder_heads);
  }

  const int threads_;
  const WeightFormat format_;
  const Tuning tuning_;
  Stream stream_;
  const Queue queue_;
  const BackendInfo info_;
  std::optional<Products> products_;
  Memory partials_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  return std::make_unique<cuda::CudaBackend>(options, cuda::open_device());
}

}  // namespace swimbird
