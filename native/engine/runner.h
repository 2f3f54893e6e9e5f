// Owns the model on its device, and turns plans into enqueued work.
#pragma once

#include <span>

#include "engine/limits.h"
#include "engine/slot_table.h"
#include "model/decoder.h"
#include "model/encoder.h"
#include "model/tensor_table.h"
#include "scheduler/scheduler.h"

namespace swimbird {

// The next embeddings of one of a request's images.
struct ExportedRows {
  std::shared_ptr<OpenRequest> request;
  int image;
  std::span<const Bf16> values;
};

struct SampledRow {
  SequencePtr sequence;
  int row;  // of logits
};

// Results on their way to the host. They stay valid until steps_in_flight more are launched.
struct Readback {
  uint64_t mark;
  std::vector<SampledRow> sampled;
  std::vector<ExportedRows> exported;
  const Sampled* results;  // by row, like `hidden`
  const float* hidden;
};

class Runner {
 public:
  Runner(std::unique_ptr<Backend> backend, const ModelSpec& spec, const EngineOptions& options,
         const LoadProgress& progress);

  const Backend& backend() const { return *backend_; }
  const Limits& limits() const { return limits_; }
  const MemoryUse& memory_use() const { return memory_use_; }
  SchedulerLimits scheduler_limits() const;
  EncoderBudget encoder_budget() const;

  // A step calls these in order. It may sample several times, each sequence's rows in order, and the first readback
  // also brings the step's exports.
  void encode(const Plan& plan);
  void forward(const Plan& plan);
  Readback sample(std::vector<SampledRow> rows);

  // Before each sample of a pass of the copy. As in SlotTable.
  Slot suppose_draft(Sequence& sequence, int tokens) { return slots_.suppose_draft(sequence, tokens); }

  void wait(const Readback& readback) { backend_->wait(readback.mark); }
  void wait_until_idle() { backend_->wait(backend_->mark()); }

 private:
  struct HostResults {
    Memory results, hidden, embeddings;
  };

  WorkLimits work_limits() const;
  size_t feature_values() const;
  double flops_beside_decode() const;
  const HostResults& host_results() const { return host_results_[readbacks_ % host_results_.size()]; }
  void encode(const EncoderChunk& chunk);
  void export_images(const std::vector<ImageExport>& exports);

  const std::unique_ptr<Backend> backend_;  // first, so that it outlives its memory
  const DecoderConfig config_;
  TensorTable weights_;
  Limits limits_;
  MemoryUse memory_use_;
  MemoryPlan memory_;
  Encoder encoder_;
  Decoder decoder_;
  SlotTable slots_;

  Bf16* images_;  // the pool: [feature][row][width]
  float* replayed_;
  std::byte* batch_;  // a step's rows, runs and tables, which cross in one copy
  std::vector<HostResults> host_results_;
  uint64_t readbacks_ = 0;

  // Of the step under way.
  std::vector<ExportedRows> exported_;
  std::vector<int32_t> sampled_slots_;  // for each row of logits; a copy of what `batch_` starts with
};

}  // namespace swimbird
