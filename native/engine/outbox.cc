#include "engine/outbox.h"

#include <algorithm>

namespace swimbird {
namespace {

int64_t weight_of(const Event& event) {
  int64_t floats = std::ssize(event.vector);
  if (event.maps) {
    for (const std::vector<float>& map : *event.maps) floats += std::ssize(map);
  }
  return 1 + std::max(event.top_logprobs, 0) / 4 + floats / 256;
}

}  // namespace

bool Outbox::add(Event event) {
  Queue& queue = queues_[event.id];
  if (queue.events.empty()) turns_.push_back(event.id);
  queue.weight += weight_of(event);
  queue.events.push_back(std::move(event));
  return queue.weight >= kMostQueuedWeight;
}

std::vector<Event> Outbox::take(std::vector<uint64_t>& caught_up) {
  std::vector<Event> taken;
  for (int64_t total = 0; total < kMostTakenWeight && !turns_.empty(); turns_.pop_front()) {
    const uint64_t id = turns_.front();
    Queue& queue = queues_.at(id);
    int64_t weight = 0;
    do {
      weight += weight_of(taken.emplace_back(std::move(queue.events.front())));
      queue.events.pop_front();
    } while (!queue.events.empty() && weight + weight_of(queue.events.front()) <= kTurnWeight);
    total += weight;
    queue.weight -= weight;
    if (queue.weight < kMostQueuedWeight && queue.weight + weight >= kMostQueuedWeight) caught_up.push_back(id);
    if (queue.events.empty()) {
      queues_.erase(id);
    } else {
      turns_.push_back(id);
    }
  }
  return taken;
}

}  // namespace swimbird
