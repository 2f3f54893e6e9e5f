#include "model/encoder.h"

#include <algorithm>

namespace swimbird {
namespace {

constexpr float kNormEpsilon = 1e-6f;

}  // namespace

Encoder::Encoder(const ModelConfig& config, const VisionWeights& weights, const std::vector<int>& lane_tokens,
                 int chunk_patches, Backend& backend, MemoryPlan& memory)
    : config_(config.vision),
      weights_(weights),
      chunk_patches_(chunk_patches),
      wide_values_(static_cast<size_t>(chunk_patches) *
                   std::max({config_.temporal_patch_size * config_.patch_values(), 3 * config_.width, config_.mlp_width,
                             config.decoder.width / kPatchesPerToken})),
      backend_(backend),
      lanes_(lane_tokens.size()) {
  for (size_t index = 0; index < lanes_.size(); ++index) {
    Lane& lane = lanes_[index];
    const size_t patches = lane_tokens[index] * kPatchesPerToken;
    memory.add(lane.pixels, patches * config_.temporal_patch_size * config_.patch_values());
    memory.add(lane.rows, patches);
    memory.add(lane.residual, patches * config_.width);
    memory.add(lane.queries, patches * config_.width);
    memory.add(lane.kv, ceil_div<size_t>(patches, kPageTokens) * backend.kv_page_bytes(config_.head_shape()));
  }
  const size_t chunk = chunk_patches;
  memory.add(run_, 1);
  memory.add(narrow_, chunk * config_.width);
  memory.add(wide_, wide_values_);
  memory.add(feature_, chunk / kPatchesPerToken * config.decoder.width);
}

double Encoder::patch_flops(int stage, int patches) const {
  const double width = config_.width;
  return 2 * width * (stage % 2 == 0 ? 3 * width : width + 2 * config_.mlp_width + 2.0 * patches);
}

void Encoder::widen(WorkLimits& limits) const {
  limits.rows = std::max(limits.rows, chunk_patches_);
  limits.linear_inputs = std::max(limits.linear_inputs, wide_values_);
  limits.linear_outputs = std::max(limits.linear_outputs, wide_values_);
  limits.encoder_heads = config_.head_shape();
}

void Encoder::begin(int index, const uint8_t* pixels, PatchGrid grid, int frames) {
  Lane& lane = lanes_[index];
  lane.grid = grid;
  lane.frames = frames;
  std::vector<Row> rows(lane.patches());
  for (int patch = 0; patch < lane.patches(); ++patch) {
    const PatchPlace place = patch_place(grid, patch);
    rows[patch] = {Source::kImage, patch, {0, place.row, place.column}, patch};
  }
  backend_.upload(lane.rows, rows.data(), rows.size() * sizeof(Row));
  backend_.upload(lane.pixels, pixels, frames * rows.size() * config_.patch_values());
}

void Encoder::run(int lane_index, int stage, int first, int count, const Output& output) {
  const Lane& lane = lanes_[lane_index];
  const size_t offset = static_cast<size_t>(first) * config_.width;
  const KvCache cache{lane.kv, ceil_div(lane.patches(), kPageTokens), config_.head_shape()};
  const Chunk chunk{lane, first, count, lane.residual + offset, lane.queries + offset, cache};
  const int index = stage / 2;
  if (stage == 0) embed(chunk);
  if (stage % 2 == 0) return store_keys(weights_.blocks[index], chunk);

  attend(weights_.blocks[index], chunk);
  run_mlp(weights_.blocks[index], chunk);
  for (int feature = 0; feature < config_.features(); ++feature) {
    const int after = feature == 0 ? config_.blocks - 1 : config_.deepstack_blocks[feature - 1];
    if (index == after) merge(feature, chunk, output);
  }
}

// Patchify starts the residual rows afresh, so every frame is cut before any is added to them.
void Encoder::embed(const Chunk& chunk) {
  const Lane& lane = chunk.lane;
  const size_t values = config_.patch_values();
  const auto patches_of = [&](int frame) { return wide_ + frame * values * chunk_patches_; };
  for (int frame = 0; frame < lane.frames; ++frame) {
    Patchify op{.pixels = lane.pixels + frame * values * lane.patches(),
                .grid = lane.grid,
                .patch_size = config_.patch_size,
                .scale = {},
                .shift = {},
                .first = chunk.first,
                .count = chunk.count,
                .patches = patches_of(frame),
                .position_grid = weights_.position_grid,
                .grid_side = config_.position_grid_side,
                .width = config_.width,
                .residual = chunk.residual};
    for (int channel = 0; channel < kChannels; ++channel) {
      op.scale[channel] = 1 / (255 * config_.std[channel]);
      op.shift[channel] = -config_.mean[channel] / config_.std[channel];
    }
    backend_.run(op);
  }
  for (int frame = 0; frame < lane.frames; ++frame) {
    const Dense& embedding = lane.frames == 1 ? weights_.patch_embedding : weights_.frame_embeddings[frame];
    backend_.run(embedding.apply(patches_of(frame), chunk.count, Epilogue::kAddF32, chunk.residual));
  }
}

void Encoder::store_keys(const VisionBlock& block, const Chunk& chunk) {
  normalize(block.attention_norm, chunk.residual, chunk.count, config_.width);
  backend_.run(block.qkv.apply(narrow_, chunk.count, Epilogue::kBf16, wide_));
  backend_.run(RotateAndStore{wide_, chunk.lane.rows + chunk.first, chunk.count, nullptr, nullptr, 0,
                              weights_.frequencies, chunk.cache, chunk.queries});
}

void Encoder::attend(const VisionBlock& block, const Chunk& chunk) {
  const Run run{.first_row = 0, .rows = chunk.count, .kv_length = chunk.lane.patches(), .first_page = 0};
  backend_.upload(run_, &run, sizeof run);
  backend_.run(Attention{.q = chunk.queries,
                         .cache = chunk.cache,
                         .runs = run_,
                         .run_count = 1,
                         .single_row_runs = 0,
                         .rows = chunk.count,
                         .longest_run = chunk.count,
                         .page_table = nullptr,
                         .causal = false,
                         .out = narrow_});
  backend_.run(block.attention_out.apply(narrow_, chunk.count, Epilogue::kAddF32, chunk.residual));
}

void Encoder::run_mlp(const VisionBlock& block, const Chunk& chunk) {
  normalize(block.mlp_norm, chunk.residual, chunk.count, config_.width);
  backend_.run(block.up.apply(narrow_, chunk.count, Epilogue::kGeluTanh, wide_));
  backend_.run(block.down.apply(wide_, chunk.count, Epilogue::kAddF32, chunk.residual));
}

// The patches of a token are consecutive, so joining them moves nothing.
void Encoder::merge(int feature, const Chunk& chunk, const Output& output) {
  const Merger& merger = weights_.mergers[feature];
  const int tokens = chunk.count / kPatchesPerToken;
  if (feature == 0) {
    normalize(merger.norm, chunk.residual, chunk.count, config_.width);
  } else {
    normalize(merger.norm, chunk.residual, tokens, config_.merged_width());
  }
  backend_.run(merger.hidden.apply(narrow_, tokens, Epilogue::kGeluErf, wide_));
  backend_.run(merger.out.apply(wide_, tokens, Epilogue::kBf16, feature_));
  output(feature, feature_);
}

void Encoder::normalize(const NormWeights& norm, const float* residual, int rows, int width) {
  backend_.run(Norm{residual, rows, width, norm.weight, norm.bias, kNormEpsilon, narrow_});
}

}  // namespace swimbird
