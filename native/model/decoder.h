// The Qwen3 decoder, over one ragged batch.
#pragma once

#include "model/memory_plan.h"
#include "model/weights.h"

namespace swimbird {

// Consecutive runs, in device memory.
struct RunList {
  const Run* runs;
  int count;
  int single_row_runs;
  int rows;
  int longest_run;
};

struct DecoderBatch {
  const Row* rows;
  RunList all;
  RunList outputs;  // the rows whose logits are wanted, as runs of one
  const int32_t* output_rows;
  const int32_t* page_table;
  bool has_images;
};

// Where rows' inputs are, besides the embedding table.
struct DecoderSources {
  const Bf16* images;  // [feature][row][width]
  size_t feature_values;
  const Slot* slots;
  const float* feedback;
  const float* replay;
};

class Decoder {
 public:
  Decoder(const ModelConfig& config, const DecoderWeights& weights, int max_rows, int max_outputs, Backend& backend,
          MemoryPlan& memory);

  void widen(WorkLimits& limits) const;
  size_t kv_page_bytes() const { return config_.layers * backend_.kv_page_bytes(config_.heads); }
  void allocate_kv(int pages);

  // Leaves the output rows in hidden() and logits().
  void run(const DecoderBatch& batch, const DecoderSources& sources);

  const float* hidden() const { return hidden_; }  // after the final norm
  float* logits() const { return logits_; }

 private:
  // A layer's last product is left to run with the norm after it.
  void store_keys(int layer, const DecoderBatch& batch, const std::optional<Linear>& addition);
  [[nodiscard]] Linear attend(int layer, const RunList& runs, const int32_t* page_table, const Bf16* queries,
                              float* residual);
  Norm normalized(const NormWeights& norm, const float* residual, int rows, float* out_f32 = nullptr) const;
  KvCache cache(int layer) const { return {kv_[layer].get(), kv_pages_, config_.heads}; }

  const DecoderConfig config_;
  const int deepstack_layers_;
  const DecoderWeights& weights_;
  const int max_rows_;
  Backend& backend_;
  std::vector<Memory> kv_;
  int kv_pages_ = 0;

  float *residual_, *output_residual_, *hidden_, *logits_;
  Bf16 *narrow_, *wide_, *queries_, *output_queries_;
};

}  // namespace swimbird
