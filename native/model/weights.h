#pragma once

#include "backend/backend.h"
#include "model/config.h"

namespace swimbird {

struct Dense {
  std::unique_ptr<Matrix> matrix;
  float* bias = nullptr;

  Linear apply(const Bf16* in, int rows, Epilogue epilogue, void* out) const {
    return {in, rows, matrix.get(), bias, epilogue, out};
  }
};

struct NormWeights {
  float* weight = nullptr;
  float* bias = nullptr;
};

struct DecoderLayer {
  NormWeights attention_norm, q_norm, k_norm, mlp_norm;
  Dense qkv, attention_out, gate_up, down;
};

struct DecoderWeights {
  Dense embeddings, untied_head;
  std::vector<DecoderLayer> layers;
  NormWeights final_norm;
  Frequency* frequencies = nullptr;

  const Dense& head() const { return untied_head.matrix ? untied_head : embeddings; }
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
