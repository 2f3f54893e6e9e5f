#pragma once

#include "backend/backend.h"
#include "model/config.h"

namespace swimbird {

struct Dense {
  std::unique_ptr<Matrix> matrix;
  float* bias = nullptr;
  Bf16* rounded_bias = nullptr;

  Linear apply(const Bf16* in, int rows, Epilogue epilogue, void* out) const {
    return {in, rows, matrix.get(), bias, epilogue, out, rounded_bias};
  }
};

struct NormWeights {
  float* weight = nullptr;
  float* bias = nullptr;
};

struct LayerNorms {
  NormWeights attention, q, k, mlp;
};

// The decoder's matrices, which are nearly all of its bytes.
struct Projections {
  struct Layer {
    Dense qkv, attention_out, gate_up, down;
  };

  std::vector<Layer> layers;
  Dense head;  // absent where the embedding table serves, or in a copy the exact head
};

struct DecoderWeights {
  Dense embeddings;
  std::vector<LayerNorms> norms;
  NormWeights final_norm;
  Projections exact, draft;  // the second is a small copy, and is loaded only for speculation
  Frequency* frequencies = nullptr;
};

struct VisionBlock {
  NormWeights attention_norm, mlp_norm;
  Dense qkv, attention_out, up, down;
};

struct Merger {
  NormWeights norm;
  Dense hidden, out;
};

struct VisionWeights {
  Dense patch_embedding;                // of a still image
  std::vector<Dense> frame_embeddings;  // of each frame of a video's; the first has the bias
  float* position_grid = nullptr;
  std::vector<VisionBlock> blocks;
  std::vector<Merger> mergers;  // one for each feature
  Frequency* frequencies = nullptr;
};

}  // namespace swimbird
