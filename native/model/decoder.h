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
  RunList outputs;  // the rows whose logits are wanted, which end their runs
  const int32_t* output_rows;
  const int32_t* page_table;
  bool has_images;
  bool is_draft;  // the small copy's projections run it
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
  // Each half of a layer begins with a norm and ends with a product that is added to the residual stream. It returns
  // that product unrun, and the next half hands it to the back end with its own norm, so that a GPU can fuse them.
  using Addition = std::optional<Linear>;
  [[nodiscard]] Linear attention(int layer, const DecoderBatch& batch, const Addition& addition);
  [[nodiscard]] Linear attention_of_outputs(int layer, const DecoderBatch& batch, const Addition& addition);
  [[nodiscard]] Linear mlp(int layer, const DecoderBatch& batch, const Linear& addition);

  [[nodiscard]] RotateAndStore project_qkv(int layer, const DecoderBatch& batch, const Addition& addition);
  Attention attention_op(int layer, const RunList& runs, const int32_t* page_table, const Bf16* queries) const;
  Norm norm_after(const Linear& addition, const NormWeights& weights, float* out_f32 = nullptr) const;
  const Projections& projections(const DecoderBatch& batch) const {
    return batch.is_draft ? weights_.draft : weights_.exact;
  }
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
