#include "model/decoder.h"

#include <algorithm>

namespace swimbird {

Decoder::Decoder(const ModelConfig& config, const DecoderWeights& weights, int max_rows, int max_outputs,
                 Backend& backend, MemoryPlan& memory)
    : config_(config.decoder),
      deepstack_layers_(config.vision.features() - 1),
      weights_(weights),
      max_rows_(max_rows),
      backend_(backend) {
  const size_t rows = max_rows, outputs = max_outputs;
  memory.add(residual_, rows * config_.width);
  memory.add(narrow_, rows * std::max(config_.width, config_.q_width()));
  memory.add(wide_, rows * std::max(config_.qkv_width(), config_.mlp_width));
  memory.add(queries_, rows * config_.q_width());
  memory.add(output_residual_, outputs * config_.width);
  memory.add(output_queries_, outputs * config_.q_width());
  memory.add(hidden_, outputs * config_.width);
  memory.add(logits_, outputs * config_.vocabulary);
}

void Decoder::widen(WorkLimits& limits) const {
  const size_t rows = max_rows_;
  limits.rows = std::max(limits.rows, max_rows_);
  limits.linear_inputs =
      std::max(limits.linear_inputs, rows * std::max({config_.width, config_.q_width(), config_.mlp_width}));
  limits.linear_outputs =
      std::max(limits.linear_outputs, rows * std::max({config_.width, config_.qkv_width(), 2 * config_.mlp_width}));
  limits.decoder_heads = config_.heads;
  limits.vocabulary = config_.vocabulary;
}

void Decoder::allocate_kv(int pages) {
  kv_pages_ = pages;
  for (int layer = 0; layer < config_.layers; ++layer) {
    kv_.push_back(backend_.allocate(pages * backend_.kv_page_bytes(config_.heads)));
  }
}

void Decoder::run(const DecoderBatch& batch, const DecoderSources& sources) {
  const int rows = batch.all.rows, outputs = batch.outputs.rows, last = config_.layers - 1;
  backend_.run(GatherInputs{batch.rows, rows, weights_.embeddings.matrix.get(), sources.images, sources.slots,
                            sources.feedback, sources.replay, residual_});
  std::optional<Linear> addition;
  for (int layer = 0; layer < last; ++layer) {
    store_keys(layer, batch, addition);
    addition = attend(layer, batch.all, batch.page_table, queries_, residual_);
    if (batch.has_images && layer < deepstack_layers_) {
      backend_.run(*addition);
      addition.reset();
      const Bf16* features = sources.images + (layer + 1) * sources.feature_values;
      backend_.run(AddImageRows{batch.rows, rows, config_.width, features, residual_});
    }
  }

  // Past its keys and values, the last layer matters only to the output rows. A prompt never ends in an image,
  // so DeepStack adds nothing to them.
  store_keys(last, batch, addition);
  if (outputs == 0) return;
  const bool gathers = outputs < rows;
  if (gathers) {
    backend_.run(GatherRows{residual_, batch.output_rows, outputs, config_.width * sizeof(float), output_residual_});
    backend_.run(GatherRows{queries_, batch.output_rows, outputs, config_.q_width() * sizeof(Bf16), output_queries_});
  }
  float* residual = gathers ? output_residual_ : residual_;
  backend_.run_together({attend(last, batch.outputs, batch.page_table, gathers ? output_queries_ : queries_, residual),
                         normalized(weights_.final_norm, residual, outputs, hidden_),
                         weights_.head().apply(narrow_, outputs, Epilogue::kF32, logits_)});
}

void Decoder::store_keys(int layer, const DecoderBatch& batch, const std::optional<Linear>& addition) {
  const DecoderLayer& weights = weights_.layers[layer];
  backend_.run_together({addition, normalized(weights.attention_norm, residual_, batch.all.rows),
                         weights.qkv.apply(narrow_, batch.all.rows, Epilogue::kBf16, wide_)});
  backend_.run(RotateAndStore{wide_, batch.rows, batch.all.rows, weights.q_norm.weight, weights.k_norm.weight,
                              config_.norm_epsilon, weights_.frequencies, cache(layer), queries_});
}

Linear Decoder::attend(int layer, const RunList& runs, const int32_t* page_table, const Bf16* queries,
                       float* residual) {
  const DecoderLayer& weights = weights_.layers[layer];
  backend_.run(Attention{queries, cache(layer), runs.runs, runs.count, runs.single_row_runs, runs.rows,
                         runs.longest_run, page_table, /*causal=*/true, narrow_});
  backend_.run_together({weights.attention_out.apply(narrow_, runs.rows, Epilogue::kAddF32, residual),
                         normalized(weights.mlp_norm, residual, runs.rows),
                         weights.gate_up.apply(narrow_, runs.rows, Epilogue::kSwiGlu, wide_)});
  return weights.down.apply(wide_, runs.rows, Epilogue::kAddF32, residual);
}

Norm Decoder::normalized(const NormWeights& norm, const float* residual, int rows, float* out_f32) const {
  return {residual, rows, config_.width, norm.weight, nullptr, config_.norm_epsilon, narrow_, out_f32};
}

}  // namespace swimbird
