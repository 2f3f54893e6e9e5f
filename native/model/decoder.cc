#include "model/decoder.h"

#include <algorithm>
#include <utility>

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
  Addition addition;
  for (int layer = 0; layer < last; ++layer) {
    addition = mlp(layer, batch, attention(layer, batch, addition));
    if (batch.has_images && layer < deepstack_layers_) {
      backend_.run(*std::exchange(addition, {}));
      const Bf16* features = sources.images + (layer + 1) * sources.feature_values;
      backend_.run(AddImageRows{batch.rows, rows, config_.width, features, residual_});
    }
  }

  // Past its keys and values, the last layer matters only to the output rows. A prompt never ends in an image,
  // so DeepStack adds nothing to them.
  if (outputs == 0) return backend_.run(project_qkv(last, batch, addition));
  addition = mlp(last, batch,
                 outputs == rows ? attention(last, batch, addition) : attention_of_outputs(last, batch, addition));
  const Dense& exact_head = weights_.exact.head.matrix ? weights_.exact.head : weights_.embeddings;
  const Dense& head = projections(batch).head.matrix ? projections(batch).head : exact_head;
  backend_.run_together({addition, norm_after(*addition, weights_.final_norm, hidden_),
                         head.apply(narrow_, outputs, Epilogue::kF32, logits_)});
}

Linear Decoder::attention(int layer, const DecoderBatch& batch, const Addition& addition) {
  backend_.rotate_and_attend(project_qkv(layer, batch, addition),
                             attention_op(layer, batch.all, batch.page_table, queries_));
  return projections(batch).layers[layer].attention_out.apply(narrow_, batch.all.rows, Epilogue::kAddF32, residual_);
}

// From here on the residual stream is that of the output rows alone.
Linear Decoder::attention_of_outputs(int layer, const DecoderBatch& batch, const Addition& addition) {
  const int outputs = batch.outputs.rows;
  backend_.run(project_qkv(layer, batch, addition));
  backend_.run(GatherRows{residual_, batch.output_rows, outputs, config_.width * sizeof(float), output_residual_});
  backend_.run(GatherRows{queries_, batch.output_rows, outputs, config_.q_width() * sizeof(Bf16), output_queries_});
  backend_.run(attention_op(layer, batch.outputs, batch.page_table, output_queries_));
  return projections(batch).layers[layer].attention_out.apply(narrow_, outputs, Epilogue::kAddF32, output_residual_);
}

Linear Decoder::mlp(int layer, const DecoderBatch& batch, const Linear& addition) {
  const Projections::Layer& weights = projections(batch).layers[layer];
  backend_.run_together({addition, norm_after(addition, weights_.norms[layer].mlp),
                         weights.gate_up.apply(narrow_, addition.rows, Epilogue::kSwiGlu, wide_)});
  return weights.down.apply(wide_, addition.rows, Epilogue::kAddF32, addition.out);
}

// Returns the operation that rotates the product and stores its keys and values.
RotateAndStore Decoder::project_qkv(int layer, const DecoderBatch& batch, const Addition& addition) {
  const LayerNorms& norms = weights_.norms[layer];
  const int rows = batch.all.rows;
  backend_.run_together(
      {addition,
       {residual_, rows, config_.width, norms.attention.weight, nullptr, config_.norm_epsilon, narrow_},
       projections(batch).layers[layer].qkv.apply(narrow_, rows, Epilogue::kBf16, wide_)});
  return {wide_,        batch.rows, rows, norms.q.weight, norms.k.weight, config_.norm_epsilon, weights_.frequencies,
          cache(layer), queries_};
}

Attention Decoder::attention_op(int layer, const RunList& runs, const int32_t* page_table, const Bf16* queries) const {
  return {queries,   cache(layer),     runs.runs,  runs.count,      runs.single_row_runs,
          runs.rows, runs.longest_run, page_table, /*causal=*/true, narrow_};
}

Norm Decoder::norm_after(const Linear& addition, const NormWeights& weights, float* out_f32) const {
  const auto* residual = static_cast<const float*>(addition.out);
  return {residual, addition.rows, config_.width, weights.weight, nullptr, config_.norm_epsilon, narrow_, out_f32};
}

}  // namespace swimbird
