// What a device must provide. One thread uses a back end at a time, though not always the one that made it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backend/ops.h"
#include "base/error.h"

namespace swimbird {

struct BackendOptions {
  int threads = 1;
  size_t host_bytes = 0;               // host memory that the process may still take
  std::string quantization{};          // empty for exact weights; a back end refuses formats that it lacks
  std::optional<bool> pack_weights{};  // lossless; each back end has its default
  std::string tuning{};                // kernel variants, for a back end that has any

  // Whether to pack, on a back end that would `by_default`.
  bool packs(bool by_default) const {
    if (quantization.empty()) return pack_weights.value_or(by_default);
    if (pack_weights == true) fail<std::invalid_argument>("Weights can be packed or quantized, but not both");
    return false;
  }
};

// The back end's description, and the defaults that suit it.
struct BackendInfo {
  std::string device;  // "cpu" or "cuda"
  std::string name;
  size_t available_bytes;
  int steps_in_flight;  // 2 where work runs while the host plans
  int max_batch_tokens;
  int max_sequences;
  double flops_beside_decode;  // prefill or encoder work that a step may add before running streams notice
  bool kv_fills_memory;        // the device is ours alone, so the KV pool takes what is left
  bool compresses_encoder;     // its weight formats cost nothing at large batches, so the encoder takes them too
  std::string driver{};        // for bug reports: the versions of what lies between us and the device
};

// The largest arguments that operations will see, so that their workspace is allocated once.
struct WorkLimits {
  int rows;
  int runs;
  size_t linear_inputs;   // rows × columns of any one Linear
  size_t linear_outputs;  // rows × matrix rows, among those whose epilogue is not kF32
  HeadShape decoder_heads;
  HeadShape encoder_heads;
  int max_kv_length;  // of a causal run
  int vocabulary;
};

using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// Fills `count` rows of a matrix, from `first`. Safe to call from several threads; may throw.
using RowReader = std::function<void(int first, int count, Bf16* out)>;

class Backend {
 public:
  virtual ~Backend() = default;
  virtual const BackendInfo& info() const = 0;

  // Set-up. Memory is aligned to 256 bytes and its contents are unspecified. It must not outlive the back end.
  virtual Memory allocate(size_t bytes) = 0;
  virtual Memory allocate_host(size_t bytes) = 0;
  virtual size_t matrix_bytes(MatrixShape shape) const = 0;
  virtual std::unique_ptr<Matrix> load_matrix(MatrixShape shape, const RowReader& read) = 0;
  virtual size_t kv_page_bytes(HeadShape shape) const = 0;
  virtual size_t workspace_bytes(const WorkLimits& limits) const = 0;
  virtual void reserve_workspace(const WorkLimits& limits) = 0;  // before any run(); throws on unsupported shapes

  // These enqueue work, which runs in order. They never allocate device memory or see a request.
  virtual void upload(void* to, const void* host, size_t bytes) = 0;      // `host` is free again on return
  virtual void download(void* host, const void* from, size_t bytes) = 0;  // `host` is from allocate_host()
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void run(const Linear& op) = 0;
  virtual void run(const Norm& op) = 0;
  virtual void run(const Patchify& op) = 0;
  virtual void run(const GatherInputs& op) = 0;
  virtual void run(const AddImageRows& op) = 0;
  virtual void run(const GatherRows& op) = 0;
  virtual void run(const RotateAndStore& op) = 0;
  virtual void run(const Attention& op) = 0;
  virtual void run(const Sample& op) = 0;

  // A back end may do this in fewer steps.
  virtual void run_together(const NormedLinear& op) {
    if (op.addition) run(*op.addition);
    run(op.norm);
    run(op.product);
  }

  // The same rows, of which `attention` takes `rotation.q`. Afterwards that holds nothing in particular.
  virtual void rotate_and_attend(const RotateAndStore& rotation, const Attention& attention) {
    run(rotation);
    run(attention);
  }

  // `enqueue` only runs operations, with the same arguments whenever the key is the same, so it can become a graph.
  virtual void replay(int key, const std::function<void()>& enqueue) = 0;

  // wait() returns once all that was enqueued before mark() is done. At most four marks are outstanding.
  virtual uint64_t mark() = 0;
  virtual void wait(uint64_t mark) = 0;
};

// What a weight of a large decoder matrix takes, for estimates made before there is a checkpoint to look at.
inline double weight_bits(const Backend& backend) {
  constexpr MatrixShape kShape{.rows = 4096, .columns = 4096, .quantizable = true};
  return 8.0 * static_cast<double>(backend.matrix_bytes(kShape)) / kShape.rows / kShape.columns;
}

}  // namespace swimbird
