#include "engine/engine.h"

#include <utility>

#include "base/error.h"
#include "engine/validation.h"

namespace swimbird {
namespace {

ModelSpec validated(ModelSpec spec) {
  validate(spec.config);
  validate_vocabulary(spec.vocabulary);
  return spec;
}

}  // namespace

Engine::Engine(std::unique_ptr<Backend> backend, ModelSpec spec, const EngineOptions& options,
               const LoadProgress& progress, std::function<void()> on_events)
    : spec_(validated(std::move(spec))),
      on_events_(std::move(on_events)),
      runner_(std::move(backend), spec_, options, progress),
      loop_(spec_, options, runner_, *this),
      thread_([this] { run(); }) {}

void Engine::submit(Request request) {
  validate_request(request, spec_, runner_.limits());
  std::vector<SequencePtr> samples = open_samples(std::move(request), spec_.vocabulary);
  const std::lock_guard lock(mutex_);
  if (stopping_) fail("the engine has stopped");
  unpublished_samples_ += static_cast<int>(samples.size());
  commands_.push_back([this, samples = std::move(samples)] { loop_.open(samples); });
  has_commands_.notify_one();
}

void Engine::permit(uint64_t id, int sample, Permit permit) {
  validate_permit(permit, spec_.vocabulary.size);
  send([=, this, permit = std::move(permit)] { loop_.permit(id, sample, permit); });
}

void Engine::cancel(uint64_t id, std::optional<int> sample) {
  send([=, this] { loop_.cancel(id, sample); });
}

void Engine::set_paused(uint64_t id, bool paused) {
  send([=, this] { loop_.set_paused(id, paused); });
}

void Engine::send(std::function<void()> command) {
  const std::lock_guard lock(mutex_);
  commands_.push_back(std::move(command));
  has_commands_.notify_one();
}

EventBatch Engine::take_events() {
  std::vector<uint64_t> caught_up;
  EventBatch batch;
  {
    const std::lock_guard lock(mutex_);
    batch.events = outbox_.take(caught_up);
    batch.more = !outbox_.empty();
    if (!batch.more) batch.failure = std::exchange(failure_, {});
  }
  for (const uint64_t id : caught_up) send([=, this] { loop_.set_behind(id, false); });
  return batch;
}

EngineStats Engine::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = published_;
  stats.waiting += unpublished_samples_;
  if (step_began_) stats.seconds_in_step = std::chrono::duration<double>(Clock::now() - *step_began_).count();
  return stats;
}

void Engine::stop() {
  stop_within({});
  if (thread_.joinable()) thread_.join();
}

bool Engine::stop_within(Clock::duration time) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  has_commands_.notify_one();
  return has_stopped_.wait_for(lock, time, [&] { return stopped_; });
}

void Engine::run() {
  const auto set_in_step = [&](bool in_step) {
    const std::lock_guard lock(mutex_);
    step_began_ = in_step ? std::optional(Clock::now()) : std::nullopt;
    return !stopping_;
  };
  std::optional<std::string> failure;
  try {
    for (bool is_busy = false;;) {
      obey(is_busy ? Clock::time_point{} : Clock::time_point::max());
      if (!set_in_step(true)) break;
      is_busy = loop_.step();
      set_in_step(false);
      publish();
    }
    obey({});
    loop_.close();
    publish();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  {
    const std::lock_guard lock(mutex_);
    failure_ = failure;
    step_began_.reset();
    stopping_ = stopped_ = true;
    has_stopped_.notify_all();
  }
  if (failure) on_events_();
}

bool Engine::obey(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (deadline > Clock::now()) {
    has_commands_.wait_until(lock, deadline, [&] { return stopping_ || !commands_.empty(); });
  }
  const std::vector<std::function<void()>> commands = std::exchange(commands_, {});
  obeyed_samples_ = unpublished_samples_;
  lock.unlock();
  for (const auto& command : commands) command();
  return !commands.empty();
}

// Gauges go out with the events, so whoever hears of an ending sees its pages freed.
void Engine::publish() {
  std::vector<Event> events = loop_.take_events();
  std::unique_lock lock(mutex_);
  published_ = loop_.stats();
  unpublished_samples_ -= std::exchange(obeyed_samples_, 0);
  const bool wakes = outbox_.empty() && !events.empty();
  for (Event& event : events) {
    const uint64_t id = event.id;
    if (outbox_.add(std::move(event))) loop_.set_behind(id, true);
  }
  lock.unlock();
  if (wakes) on_events_();
}

}  // namespace swimbird
