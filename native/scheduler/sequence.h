#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>

#include "base/bf16.h"
#include "scheduler/image_cache.h"
#include "scheduler/page_pool.h"
#include "scheduler/request.h"

namespace swimbird {

// A request and what it has generated. That is all it needs to resume, so preemption just drops `residency`.
class Sequence {
 public:
  Sequence(Request request, const Vocabulary& vocabulary);

  int length() const { return static_cast<int>(tokens.size()); }
  int prompt_length() const { return static_cast<int>(request.prompt.size()); }

  // Token ids determine the KV entries only before the first vector that was fed back.
  int shareable_length() const { return latents.empty() ? length() : latents.begin()->first; }

  std::array<int32_t, 3> position(int index) const;

  // The image that covers the token, or kNone.
  int image_at(int index) const;

  // All that decides a page's contents, besides the pages before it.
  std::string page_key(int page) const;
  std::string image_key(int image) const;

  void record(int32_t token, const float* hidden, int width, const Vocabulary& vocabulary);
  void record_embeddings(int image, std::span<const Bf16> next, int width);

  const Request request;
  std::vector<int32_t> tokens;                // the prompt, then those recorded
  std::map<int, std::vector<float>> latents;  // fed-back vectors, by token index
  Slot state;                                 // the slot as of the last recorded token
  int unread_samples = 0;                     // launched, but not yet recorded
  bool finished = false;

  // For latent maps, one entry for each image: the tokens whose export has been planned, and those that have arrived.
  std::vector<int> exported_tokens;
  std::vector<std::vector<Bf16>> image_embeddings;

  // What it holds while it runs.
  struct Residency {
    int slot = kNone;
    std::vector<int32_t> pages;
    int computed = 0;       // KV entries, including those of launched steps
    bool decoding = false;  // its next input is in its slot
    int chained_pages = 0;  // leading pages whose contents the prefix cache knows
    PrefixId chain = kEmptyPrefix;
    int next_image = 0;
    std::shared_ptr<EncodedImage> image;  // keeps next_image from being evicted
  } residency;
  int cached_tokens = 0;

 private:
  // The last image that starts at or before the token, or kNone.
  int image_before(int index) const;

  std::vector<int32_t> image_positions_;  // where each image starts on the time axis
};

using SequencePtr = std::shared_ptr<Sequence>;

}  // namespace swimbird
