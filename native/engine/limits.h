// Turns the user's options and the device's memory into the sizes that everything is built with.
#pragma once

#include <optional>

#include "backend/backend.h"
#include "model/config.h"

namespace swimbird {

struct EngineOptions {
  std::optional<int> max_model_len, kv_cache_tokens, max_batch_tokens, max_sequences, steps_in_flight;
  std::optional<bool> speculation{};
  bool drafts_at_any_cost = false;  // for tests
};

// Where drafts come from. The model's copy comes on top of text that is repeated or foretold.
enum class Speculation { kOff, kText, kModel };

struct Limits {
  int max_model_len;
  int max_batch_tokens;
  int max_sequences;
  int steps_in_flight;
  Speculation speculation;
  int max_checked_rows;  // in a step with drafts
  int max_outputs;       // rows of logits
  int max_image_tokens;
  std::vector<int> lane_tokens;  // the largest image that each of the encoder's lanes takes
  int image_pool_pages;
  int encoder_chunk_patches;
  int max_exported_tokens;  // the image embeddings that one step downloads
  int kv_pages = 0;
};

struct MemoryUse {
  size_t weights = 0, scratch = 0, kv = 0;
  size_t draft = 0;  // the part of `weights` that is the copy
};

// All but the KV pool, whose size depends on what the rest leaves.
Limits choose_limits(const EngineOptions& options, const ModelConfig& config, const BackendInfo& backend);

// What a copy of the decoder's matrices to draft with would take, and what they take themselves.
struct DraftCopy {
  size_t bytes, replaced_bytes;
};

// Sizes the KV pool, lowers max_model_len to fit it, and decides on the copy. Or throws with the sizes and what to
// change.
void fit_memory(const EngineOptions& options, const BackendInfo& backend, size_t page_bytes, DraftCopy copy,
                Limits& limits, MemoryUse& use);

}  // namespace swimbird
