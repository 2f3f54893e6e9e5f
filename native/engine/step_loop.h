// Takes open requests through steps: plan, forward pass, sampling, events. One thread uses it.
#pragma once

#include <deque>
#include <unordered_map>
#include <utility>

#include "engine/events.h"
#include "engine/runner.h"
#include "speculation/speculator.h"

namespace swimbird {

struct EngineStats : SchedulerStats {
  int64_t steps = 0, prompt_tokens = 0, cached_prompt_tokens = 0, drafted_tokens = 0, accepted_tokens = 0;
  double seconds_in_step = 0;
};

class StepLoop {
 public:
  // How a step reaches its caller while it runs.
  struct Caller {
    // Passes on the events so far.
    virtual void publish() = 0;
    // Carries out the commands that have come, waiting until `deadline` for a first. False if there was none.
    virtual bool obey(Clock::time_point deadline) = 0;

   protected:
    ~Caller() = default;
  };

  StepLoop(const ModelSpec& spec, const EngineOptions& options, Runner& runner, Caller& caller);

  // Commands. Those about a request or sample that has ended do nothing.
  void open(const std::vector<SequencePtr>& samples);
  void permit(uint64_t id, int sample, const Permit& permit);
  void cancel(uint64_t id, std::optional<int> sample);
  void set_paused(uint64_t id, bool paused);
  void set_behind(uint64_t id, bool behind);
  void close();

  // False if nothing can happen before the next command.
  bool step();

  std::vector<Event> take_events() { return std::exchange(events_, {}); }
  EngineStats stats() const;

 private:
  struct Samples {
    std::shared_ptr<OpenRequest> request;
    std::map<int, SequencePtr> unfinished;
  };

  void sample_in_order(std::vector<Output> outputs, Clock::time_point began);
  void await_permits(const std::vector<Output>& outputs, Clock::time_point began);
  void await_hints(const std::vector<Output>& outputs, Clock::time_point began);
  void read_launched(size_t leaving = 0);
  void record(const SequencePtr& sequence, const Sampled& sampled, const float* hidden);
  void finish(SequencePtr sequence, Event event);

  const Vocabulary vocabulary_;
  const int width_;
  Runner& runner_;
  Caller& caller_;
  Scheduler scheduler_;
  std::optional<Speculator> speculator_;
  std::unordered_map<uint64_t, Samples> open_;
  std::deque<Readback> launched_;
  std::vector<Event> events_;
  EngineStats totals_;
};

}  // namespace swimbird
