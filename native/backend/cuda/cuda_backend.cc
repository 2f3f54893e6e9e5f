#include "backend/cuda/cuda_backend.h"

#include <algorithm>

#include "backend/cuda/device.h"
#include "backend/cuda/device_matrix.h"
#include "backend/cuda/products.h"
#include "base/error.h"

namespace swimbird {
namespace cuda {
namespace {

// For the graphs and the allocator's rounding, which come after the engine has planned. The self-check has loaded
// cuBLASLt's kernels by then.
constexpr size_t kHeldBackBytes = size_t{512} << 20;

WeightFormat requested_format(const BackendOptions& options) {
  const bool packs = options.packs(/*by_default=*/false);
  if (options.quantization.empty()) return packs ? WeightFormat::kPacked : WeightFormat::kBf16;
  if (options.quantization == "fp8") return WeightFormat::kFp8;
  if (options.quantization == "int4") return WeightFormat::kInt4;
  fail<std::invalid_argument>("The CUDA back end has no ", options.quantization,
                              " quantization. It offers fp8 and int4");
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
  return tuning;
}

// A few runs get more splits each, and may have several rows, so there is room for many even when few sequences are
// allowed.
int decode_rows(const WorkLimits& limits) { return std::max(limits.runs, 128); }

size_t partials_bytes(const WorkLimits& limits) {
  return DecodeWorkspace::partials_bytes(decode_rows(limits), limits.decoder_heads);
}

size_t arrivals_bytes(const WorkLimits& limits) {
  return sizeof(uint32_t) * decode_rows(limits) * limits.decoder_heads.heads;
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
  CudaBackend(const BackendOptions& options, CudaBuffers buffers, const Device& device)
      : threads_(options.threads),
        format_(requested_format(options)),
        tuning_(requested_tuning(options, device)),
        expansion_bytes_(format_ == WeightFormat::kBf16 ? 0 : buffers.expansion_bytes),
        stream_(buffers.staging_bytes),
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
              .compresses_encoder = false,
              .driver = device.driver} {}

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
    return Products::bytes(tuning_, expansion_bytes_, limits) + partials_bytes(limits) + arrivals_bytes(limits);
  }

  void reserve_workspace(const WorkLimits& limits) override {
    check_heads(limits.decoder_heads);
    check_heads(limits.encoder_heads);
    products_.emplace(queue_, tuning_, expansion_bytes_, limits);
    partials_ = allocate_device(partials_bytes(limits));
    const std::vector<std::byte> zeros(arrivals_bytes(limits));
    arrivals_ = allocate_device(zeros.size());
    upload(arrivals_.get(), zeros.data(), zeros.size());
    decode_workspace_ = {decode_rows(limits), partials_.get(), reinterpret_cast<uint32_t*>(arrivals_.get())};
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
    // As in a step that checks drafts. Prefill's kernel would not spread a long sequence over the card.
    if (op.causal && op.rows <= kMostSmallProductRows) return decode_attention(queue_, op, nullptr, decode_workspace_);
    Attention leading = op;
    leading.run_count = leading.rows = op.single_row_runs;
    leading.longest_run = 1;
    decode_attention(queue_, leading, nullptr, decode_workspace_);
    prefill_attention(queue_, op);
  }

  void rotate_and_attend(const RotateAndStore& rotation, const Attention& op) override {
    if (op.single_row_runs < op.run_count) return Backend::rotate_and_attend(rotation, op);
    decode_attention(queue_, op, &rotation, decode_workspace_);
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
    if (!shape.quantizable || shape.lookup) return WeightFormat::kBf16;
    const WeightFormat format = shape.draft ? WeightFormat::kInt4 : format_;
    return format == WeightFormat::kInt4 && shape.delicate ? WeightFormat::kFp8 : format;
  }

  const int threads_;
  const WeightFormat format_;
  const Tuning tuning_;
  const size_t expansion_bytes_;
  Stream stream_;
  const Queue queue_;
  const BackendInfo info_;
  std::optional<Products> products_;
  Memory partials_, arrivals_;
  DecodeWorkspace decode_workspace_{};
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options, CudaBuffers buffers) {
  return std::make_unique<cuda::CudaBackend>(options, buffers, cuda::open_device());
}

}  // namespace swimbird
