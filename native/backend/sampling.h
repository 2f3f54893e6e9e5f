// Sampling rules and the latent transition, shared by every back end.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "base/host_device.h"

namespace swimbird {

inline constexpr int kMaxTopLogprobs = 20;
inline constexpr int kMaxEosTokens = 8;
inline constexpr int32_t kNone = -1;

// A token's history entry: how often it was generated, and whether the prompt has it.
inline constexpr uint16_t kInPrompt = 0x8000;
inline constexpr uint16_t kCountMask = 0x7fff;

struct Vocabulary {
  int32_t size = 0;
  int32_t latent_start = kNone;
  int32_t latent_step = kNone;
  int32_t latent_end = kNone;
  int32_t eos_count = 0;
  int32_t eos[kMaxEosTokens] = {};
};

struct SamplingParams {
  uint64_t seed = 0;
  float temperature = 0;  // 0 is greedy
  float top_p = 1;
  float min_p = 0;
  int32_t top_k = 0;  // 0 is off
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float repetition_penalty = 1;
  int32_t min_tokens = 0;
  int32_t max_latent_tokens = 0;
  int32_t top_logprobs = kNone;
  bool has_bias = false;
};

// A mask has a bit for each token, which is set if the token may be drawn.
enum class Masking : int32_t {
  kOff,
  kOn,
  kOnlyEnds,  // it allows nothing but ends of sequence, so min_tokens gives way
};

SB_HOST_DEVICE size_t mask_words(int32_t vocabulary) { return ceil_div(vocabulary, 32); }

// All that a sequence's next step depends on, besides its KV entries, mask and feedback vector.
struct Slot {
  SamplingParams params;
  int32_t token = 0;  // the last one, as recorded
  int32_t generated = 0;
  int32_t span_length = kNone;  // vectors in the open span
  Masking masking = Masking::kOff;
};

struct Sampled {
  int32_t token;  // as recorded
  float logprob;  // this and the rest only when top_logprobs asks; the best come first
  int32_t top_tokens[kMaxTopLogprobs];
  float top_logprobs[kMaxTopLogprobs];
};

SB_HOST_DEVICE void count_generated(uint16_t& entry) {
  if ((entry & kCountMask) != kCountMask) ++entry;
}

SB_HOST_DEVICE bool feeds_back(const Slot& slot) { return slot.span_length > 0; }

SB_HOST_DEVICE bool has_penalties(const SamplingParams& params) {
  return params.presence_penalty != 0 || params.frequency_penalty != 0 || params.repetition_penalty != 1;
}

SB_HOST_DEVICE bool is_eos(const Vocabulary& vocabulary, int32_t token) {
  for (int i = 0; i < vocabulary.eos_count; ++i) {
    if (vocabulary.eos[i] == token) return true;
  }
  return false;
}

// False when adjusted_logit would change nothing.
SB_HOST_DEVICE bool adjusts_logits(const Slot& slot) {
  return has_penalties(slot.params) || slot.params.has_bias || slot.masking != Masking::kOff ||
         slot.generated < slot.params.min_tokens;
}

// `history`, `bias` and `mask` are the slot's own rows, valid only where the slot uses them.
SB_HOST_DEVICE float adjusted_logit(float logit, int32_t token, const Slot& slot, const Vocabulary& vocabulary,
                                    const uint16_t* history, const float* bias, const uint32_t* mask) {
  const SamplingParams& params = slot.params;
  if (slot.masking != Masking::kOff && (mask[token >> 5] >> (token & 31) & 1) == 0) return -INFINITY;
  if (slot.generated < params.min_tokens && slot.masking != Masking::kOnlyEnds && is_eos(vocabulary, token)) {
    return -INFINITY;
  }
  if (params.has_bias) logit += bias[token];
  if (has_penalties(params) && history[token] != 0) {
    const int count = history[token] & kCountMask;
    logit = logit > 0 ? logit / params.repetition_penalty : logit * params.repetition_penalty;
    if (count > 0) logit -= params.presence_penalty + params.frequency_penalty * static_cast<float>(count);
  }
  return logit;
}

// SplitMix64's finaliser.
SB_HOST_DEVICE uint64_t mix_bits(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Uniform in (0, 1). It depends only on the seed, the step and the token, so batching, preemption and the device
// do not change it.
SB_HOST_DEVICE float uniform_noise(const Slot& slot, int32_t token) {
  const uint64_t counter = uint64_t{static_cast<uint32_t>(slot.generated)} << 32 | static_cast<uint32_t>(token);
  const uint64_t bits = mix_bits(mix_bits(slot.params.seed) + 0x9e3779b97f4a7c15 * (counter + 1));
  const float uniform = (static_cast<float>(static_cast<uint32_t>(bits >> 32)) + 0.5f) * 0x1p-32f;
  return uniform < 1 ? uniform : 1 - 0x1p-24f;
}

// The token with the largest logit / temperature + noise is an exact sample. Large noise comes from a small uniform,
// where floats are dense, so rare tokens get their true odds. It never exceeds -log(uniform).
SB_HOST_DEVICE float gumbel_noise(const Slot& slot, int32_t token) {
  return -logf(-log1pf(-uniform_noise(slot, token)));
}

// The latent transition. Turns a sample into the token to record, and moves the slot past it.
// The host follows a slot by passing it the recorded tokens, with no `history`.
SB_HOST_DEVICE int32_t advance(Slot& slot, int32_t sample, const Vocabulary& vocabulary, uint16_t* history) {
  int32_t token = sample;
  if (slot.span_length == kNone) {
    if (sample == vocabulary.latent_start) slot.span_length = 0;
  } else if (sample == vocabulary.latent_end || slot.span_length >= slot.params.max_latent_tokens) {
    token = vocabulary.latent_end;
    slot.span_length = kNone;
  } else {
    token = vocabulary.latent_step;
    ++slot.span_length;
  }
  if (history && has_penalties(slot.params)) count_generated(history[token]);
  slot.token = token;
  ++slot.generated;
  return token;
}

}  // namespace swimbird
