// A random model so small that thousands of requests take seconds, and whose few tokens make spans common.
#pragma once

#include <condition_variable>
#include <random>

#include "engine/engine.h"

namespace swimbird::test {

inline constexpr int kVocabulary = 21, kLatentStart = 17, kLatentStep = 18, kLatentEnd = 19, kEos = 20;

ModelSpec tiny_model();

// Text, then a picture of `rows` × `columns` tokens made from `seed`, appended to a request's prompt.
void add_text(Request& request, int tokens, unsigned seed);
void add_image(Request& request, int rows, int columns, unsigned seed);

// Shares prefixes and pictures with other requests from the same generator, and uses every feature.
Request random_request(std::mt19937& random);

struct Reply {
  std::vector<int32_t> tokens;
  std::vector<float> numbers;  // log-probabilities, vectors and maps, as they came
  std::optional<Finish> finish;

  bool operator==(const Reply&) const = default;
};

// A stand-in for a grammar: what it allows next depends on the whole reply so far. Some permits last several steps.
Permit permit_after(const std::vector<int32_t>& reply);

// An engine, and the replies that it has given. It answers for permit_after() when a request has a finite permit.
class Client {
 public:
  explicit Client(EngineOptions options = {}, std::unique_ptr<Backend> backend = nullptr,
                  ModelSpec spec = tiny_model());

  uint64_t submit(Request request);
  // Waits until the reply has `tokens` tokens or has ended. Throws if the engine dies.
  const Reply& wait(uint64_t id, size_t tokens = SIZE_MAX, int sample = 0);
  const Reply& run(const Request& request) { return wait(submit(request)); }

  bool withholds_permits = false;

 private:
  struct Sample {
    Reply reply;
    int64_t permitted;
  };

  void receive(const Event& event);

  std::vector<std::vector<Sample>> requests_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool has_events_ = false;

 public:
  Engine engine;  // last, so that its thread stops first
};

}  // namespace swimbird::test
