#include "backend/cpu/cpu_backend.h"

#include "backend/cpu/aligned_memory.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/row_ops.h"
#include "base/error.h"

namespace swimbird {
namespace cpu {
namespace {

// Work runs as it is enqueued, and host memory is device memory.
class CpuBackend final : public Backend {
 public:
  CpuBackend(const BackendOptions& options, const Kernels& kernels)
      : kernels_(kernels),
        quantization_(options.quantization),
        packs_large_(options.packs(kernels.packs_by_default)),
        packs_small_(options.packs(false)),
        info_{.device = "cpu",
              .name = kernels.name,
              .available_bytes = options.host_bytes,
              .steps_in_flight = 1,
              .max_batch_tokens = 768,
              .max_sequences = 64,
              .flops_beside_decode = 50e9 * options.threads,
              .kv_fills_memory = false,
              .compresses_encoder = true},
        pool_(options.threads) {}

  const BackendInfo& info() const override { return info_; }

  // In a virtual machine, filling a large pool for the first time by small pages takes 3 ms a megabyte.
  Memory allocate(size_t bytes) override {
    return bytes < 32 * kHugePage ? allocate_aligned(bytes) : allocate_huge(bytes);
  }
  Memory allocate_host(size_t bytes) override { return allocate_aligned(bytes); }

  size_t matrix_bytes(MatrixShape shape) const override { return PanelMatrix::bytes(shape, format_of(shape)); }

  std::unique_ptr<Matrix> load_matrix(MatrixShape shape, const RowReader& read) override {
    for (const WeightFormat* format = &format_of(shape);; format = format->fallback) {
      const size_t bytes = PanelMatrix::bytes(shape, *format);
      // The engine planned for the first format.
      if (bytes > matrix_bytes(shape) && loaded_bytes_ + bytes > info_.available_bytes) {
        fail(
            "the weights have too many zeros or tiny values to be packed, and do not fit in memory as they are. "
            "Use --quantization int8 or int4, or choose a smaller --model");
      }
      if (auto matrix = PanelMatrix::load(shape, *format, read, pool_)) {
        loaded_bytes_ += bytes;
        return matrix;
      }
    }
  }

  size_t kv_page_bytes(HeadShape shape) const override {
    return shape.kv_heads * KvLayout(shape.size).head_page_values() * sizeof(Bf16);
  }

  size_t workspace_bytes(const WorkLimits& limits) const override {
    return shared_bytes(limits) + pool_.threads() * scratch_stride(limits);
  }

  void reserve_workspace(const WorkLimits& limits) override {
    for (const int size : {limits.decoder_heads.size, limits.encoder_heads.size}) {
      if (size > kMaxHeadSize) fail("head size ", size, " is not supported: the most is ", kMaxHeadSize);
    }
    workspace_ = allocate_aligned(workspace_bytes(limits));
    context_.shared = workspace_.get();
    context_.scratch = workspace_.get() + shared_bytes(limits);
    context_.scratch_stride = scratch_stride(limits);
  }

  void upload(void* to, const void* host, size_t bytes) override { copy(to, host, bytes); }
  void download(void* host, const void* from, size_t bytes) override { copy(host, from, bytes); }

  void copy(void* to, const void* from, size_t bytes) override {
    constexpr size_t kPiece = kHugePage / 4;
    pool_.for_each(static_cast<int>(ceil_div(bytes, kPiece)), static_cast<double>(bytes), [&](int piece, int) {
      const size_t first = piece * kPiece;
      std::copy_n(static_cast<const std::byte*>(from) + first, std::min(kPiece, bytes - first),
                  static_cast<std::byte*>(to) + first);
    });
  }

  void run(const Linear& op) override { PanelMatrix::from(op.weights).format.linear(op, context_); }
  void run(const Norm& op) override { kernels_.norm(op, context_); }
  void run(const Patchify& op) override { patchify(op, pool_); }
  void run(const GatherInputs& op) override { gather_inputs(op, pool_); }
  void run(const AddImageRows& op) override { add_image_rows(op, pool_); }
  void run(const GatherRows& op) override { gather_rows(op); }
  void run(const RotateAndStore& op) override { kernels_.rotate_and_store(op, context_); }
  void run(const Attention& op) override { kernels_.attention(op, context_); }
  void run(const Sample& op) override { kernels_.sample(op, context_); }

  void replay(int, const std::function<void()>& enqueue) override { enqueue(); }
  uint64_t mark() override { return 0; }
  void wait(uint64_t) override {}

 private:
  // The matrices of a model with small ones stay in the caches, where decoding them would only add work.
  const WeightFormat& format_of(MatrixShape shape) const {
    if (shape.draft) return shape.delicate ? kernels_.int8 : kernels_.int4;
    if (!shape.quantizable) return kernels_.plain;
    if (quantization_ == "int4" && !shape.delicate) return kernels_.int4;
    if (!quantization_.empty()) return kernels_.int8;
    const bool large = PanelMatrix::bytes(shape, kernels_.plain) >= size_t{1} << 20;
    return (large ? packs_large_ : packs_small_) ? kernels_.packed : kernels_.plain;
  }

  size_t shared_bytes(const WorkLimits& limits) const {
    const size_t padded_inputs = limits.linear_inputs + size_t{kDepthBlock} * limits.rows;  // to whole depth blocks
    const size_t split_runs = std::min(limits.runs, most_split_runs(limits.decoder_heads, pool_.threads()));
    const size_t span_results = split_runs * limits.decoder_heads.heads * ceil_div(limits.max_kv_length, kSpanKeys);
    return round_up<size_t>(std::max(padded_inputs * sizeof(float), span_results * sizeof(SpanResult)), 256);
  }

  static size_t scratch_stride(const WorkLimits& limits) {
    return std::max(kThreadScratchBytes, 2 * round_up(limits.vocabulary, 64) * sizeof(float));
  }

  const Kernels& kernels_;
  const std::string quantization_;
  const bool packs_large_, packs_small_;
  const BackendInfo info_;
  ThreadPool pool_;
  size_t loaded_bytes_ = 0;
  Memory workspace_;
  Context context_{pool_, nullptr, nullptr, 0};
};

}  // namespace
}  // namespace cpu

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels* kernels : cpu::runnable_kernels()) names.emplace_back(kernels->name);
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options, const cpu::Kernels& kernels) {
  if (!options.quantization.empty() && options.quantization != "int8" && options.quantization != "int4") {
    fail("--quantization ", options.quantization, " needs the CUDA back end; the CPU takes int8 or int4");
  }
  return std::make_unique<cpu::CpuBackend>(options, kernels);
}

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options, const std::string& instruction_set) {
  for (const cpu::Kernels* kernels : cpu::runnable_kernels()) {
    if (instruction_set.empty() || instruction_set == kernels->name) return make_cpu_backend(options, *kernels);
  }
  fail("this processor cannot run the instruction set ", instruction_set);
}

}  // namespace swimbird
