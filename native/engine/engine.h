// The thread that runs steps, and the commands and events that cross to and from it. Its methods are safe from any
// thread, and none waits for a step.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/outbox.h"
#include "engine/step_loop.h"

namespace swimbird {

class Engine : private StepLoop::Caller {
 public:
  // Loads the model, which takes a while. `on_events` is called on the engine's thread when take_events() has
  // something new, and must not block.
  Engine(std::unique_ptr<Backend> backend, ModelSpec spec, const EngineOptions& options, const LoadProgress& progress,
         std::function<void()> on_events);
  ~Engine() { stop(); }

  const ModelSpec& spec() const { return spec_; }
  const Runner& runner() const { return runner_; }

  // Ids must rise. These two throw std::range_error on what is outside the limits.
  void submit(Request request);
  void permit(uint64_t id, int sample, Permit permit);

  void cancel(uint64_t id, std::optional<int> sample = std::nullopt);
  void set_paused(uint64_t id, bool paused);
  EventBatch take_events();
  EngineStats stats() const;

  // Cancels what is open, and waits for the current step.
  void stop();

  // The same, but false if the step takes longer than this.
  bool stop_within(Clock::duration time);

 private:
  void run();
  void send(std::function<void()> command);
  bool obey(Clock::time_point deadline) override;
  void publish() override;

  const ModelSpec spec_;
  const std::function<void()> on_events_;

  // The engine thread's own.
  Runner runner_;
  StepLoop loop_;

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable has_commands_, has_stopped_;
  std::vector<std::function<void()>> commands_;
  int unpublished_samples_ = 0;  // submitted, and not yet in `published_`
  int obeyed_samples_ = 0;       // those of them that the loop has been given
  bool stopping_ = false, stopped_ = false;
  Outbox outbox_;
  std::optional<std::string> failure_;
  EngineStats published_;
  std::optional<Clock::time_point> step_began_;

  std::thread thread_;
};

}  // namespace swimbird
