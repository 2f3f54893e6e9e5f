// Events on their way to the caller. Each request has a bounded queue of its own, and the queues take turns, so a
// request with many events neither fills memory nor delays another's.
#pragma once

#include <deque>
#include <unordered_map>

#include "engine/events.h"

namespace swimbird {

// An event's weight is roughly the caller's work for it, in plain tokens.
inline constexpr int64_t kMostQueuedWeight = 1024;  // for one request, before it must wait
inline constexpr int64_t kMostTakenWeight = 512;    // at once
inline constexpr int64_t kTurnWeight = 8;           // so that plain tokens do not each wait for a round of heavy events

class Outbox {
 public:
  bool empty() const { return turns_.empty(); }

  // True if the request's queue is now full.
  bool add(Event event);

  // Adds to `caught_up` the requests whose queues are no longer full.
  std::vector<Event> take(std::vector<uint64_t>& caught_up);

 private:
  struct Queue {
    std::deque<Event> events;
    int64_t weight = 0;
  };

  std::unordered_map<uint64_t, Queue> queues_;
  std::deque<uint64_t> turns_;
};

}  // namespace swimbird
