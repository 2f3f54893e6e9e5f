// The vision encoder, as work that can stop after any chunk of patches. Each block has two stages: the first
// stores every patch's key and value, and the second attends to them and runs the MLP. Each lane has scratch
// for one image, so several can be under way.
#pragma once

#include "model/memory_plan.h"
#include "model/weights.h"

namespace swimbird {

class Encoder {
 public:
  // Takes one feature of a chunk's image tokens, as [token][decoder width].
  using Output = std::function<void(int feature, const Bf16* rows)>;

  Encoder(const ModelConfig& config, const VisionWeights& weights, const std::vector<int>& lane_tokens,
          int chunk_patches, Backend& backend, MemoryPlan& memory);

  int stages() const { return 2 * config_.blocks; }
  double patch_flops(int stage, int patches) const;
  void widen(WorkLimits& limits) const;

  void begin(int lane, const uint8_t* pixels, PatchGrid grid, int frames);

  // Stages run in order, each over every patch. Chunks hold whole image tokens.
  void run(int lane, int stage, int first, int count, const Output& output);

 private:
  struct Lane {
    PatchGrid grid;
    int frames;
    uint8_t* pixels;
    Row* rows;
    float* residual;
    Bf16* queries;
    std::byte* kv;

    int patches() const { return grid.rows * grid.columns; }
  };

  // Some patches of a lane's image.
  struct Chunk {
    const Lane& lane;
    int first, count;
    float* residual;
    Bf16* queries;
    KvCache cache;
  };

  void embed(const Chunk& chunk);
  void store_keys(const VisionBlock& block, const Chunk& chunk);
  void attend(const VisionBlock& block, const Chunk& chunk);
  void run_mlp(const VisionBlock& block, const Chunk& chunk);
  void merge(int feature, const Chunk& chunk, const Output& output);
  void normalize(const NormWeights& norm, const float* residual, int rows, int width);

  const VisionConfig config_;
  const VisionWeights& weights_;
  const int chunk_patches_;
  const size_t wide_values_;
  Backend& backend_;
  std::vector<Lane> lanes_;

  // For one chunk.
  Run* run_;
  Bf16 *narrow_, *wide_, *feature_;
};

}  // namespace swimbird
