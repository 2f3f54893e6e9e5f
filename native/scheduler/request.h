// The samples to generate from one prompt. src/engine/types.ts describes each field.
#pragma once

#include <climits>
#include <memory>
#include <string>
#include <vector>

#include "backend/patches.h"
#include "backend/sampling.h"

namespace swimbird {

struct PromptImage {
  int offset;
  PatchGrid grid;
  const uint8_t* pixels;  // the caller's, until the request ends
  std::string digest;
  int frames = 1;

  int patches() const { return grid.rows * grid.columns; }
  int tokens() const { return patches() / kPatchesPerToken; }
  int end() const { return offset + tokens(); }
};

using Mask = std::vector<uint32_t>;

struct Permit {
  std::shared_ptr<const Mask> mask{};  // null allows every token
  int steps = INT_MAX;
  std::vector<int32_t> draft{};
};

struct Request {
  uint64_t id = 0;  // a later request has a higher one
  std::vector<int32_t> prompt;
  std::vector<PromptImage> images;
  std::string cache_scope;
  SamplingParams params;  // but for the seed
  std::vector<uint64_t> seeds = {0};
  Permit permit;
  std::vector<std::pair<int32_t, float>> logit_bias;
  int max_tokens = 1;
  bool ignore_eos = false;
  bool return_latents = false;
  bool return_latent_maps = false;
};

}  // namespace swimbird
