#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/sampling.h"

namespace swimbird {

enum class Finish { kStop, kLength, kCancelled };

struct StartTimes {
  double queue_seconds, encoder_seconds, prefill_seconds;
};

// What happened to one sample in one step. Its last event has `finish`.
struct Event {
  uint64_t id = 0;
  int sample = 0;
  std::optional<Sampled> sampled{};
  int top_logprobs = kNone;
  std::optional<int> cached_tokens{};
  std::optional<StartTimes> times{};
  std::vector<float> vector{};
  std::optional<std::vector<std::vector<float>>> maps{};
  std::optional<Finish> finish{};
};

struct EventBatch {
  std::vector<Event> events;
  bool more = false;                   // further events are ready, and nobody will be told of them
  std::optional<std::string> failure;  // the engine has died, and every open request with it
};

}  // namespace swimbird
