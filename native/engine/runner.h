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

// The next embeddings of one of a sequence's images.
struct ExportedRows {
  SequencePtr sequence;
  int image;
  std::span<const Bf16> values;
};

// A step on its way. Its results stay valid until steps_in_flight more are launched.
struct LaunchedStep {
  uint64_t mark;
  std::vector<SequencePtr> sampled;
  std::vector<ExportedRows> exported;
  const Sampled* results;
  const float* hidden;
};

class Runner {
 public:
  Runner(std::unique_ptr<Backend> backend, const ModelSpec& spec, const EngineOptions& options,
         const LoadProgress& progress);

  const BackendInfo& backend_info() const { return backend_->info(); }
  const Limits& limits() const { return limits_; }
  const MemoryUse& memory_use() const { return memory_use_; }
  Scheduler make_scheduler() const;

  LaunchedStep launch(Plan plan);
  void wait(const LaunchedStep& step) { backend_->wait(step.mark); }

 private:
  struct HostResults {
    Memory results, hidden, embeddings;
  };

  WorkLimits work_limits() const;
  size_t feature_values() const;
  void encode(const EncoderChunk& chunk);
  std::vector<ExportedRows> export_images(const std::vector<ImageExport>& exports, Bf16* host);
  void decode(const Plan& plan);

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
  uint64_t launches_ = 0;
};

}  // namespace swimbird
