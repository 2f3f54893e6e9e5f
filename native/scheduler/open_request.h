#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <span>

#include "base/bf16.h"
#include "scheduler/request.h"

namespace swimbird {

using Clock = std::chrono::steady_clock;

// A request that the engine has taken, with all that its samples share.
class OpenRequest : public Request {
 public:
  explicit OpenRequest(Request request);

  int prompt_length() const { return static_cast<int>(prompt.size()); }
  std::array<int32_t, 3> position(int index) const;

  // The image that covers the token, or kNone.
  int image_at(int index) const;
  std::string image_key(int image) const;

  void record_embeddings(int image, std::span<const Bf16> next, int width);

  bool paused = false;  // by its caller, perhaps for long
  bool behind = false;  // too many of its events are undelivered

  // For latent maps, one entry for each image: the tokens whose export has been planned, and those that have arrived.
  std::vector<int> exported_tokens;
  std::vector<std::vector<Bf16>> image_embeddings;

  const Clock::time_point submitted_at = Clock::now();
  std::optional<Clock::time_point> admitted_at, encoded_at;
  bool has_sampled = false;

 private:
  // The last image that starts at or before the token, or kNone.
  int image_before(int index) const;

  std::vector<int32_t> image_positions_;  // where each image starts on the time axis
};

// Cache keys are compared whole, so they need only be unambiguous: numbers have a fixed size, and strings give theirs.
void append_to_key(std::string& key, int32_t number);
void append_to_key(std::string& key, const std::string& text);

}  // namespace swimbird
