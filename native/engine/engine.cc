#include "engine/engine.h"

#include <utility>

#include "base/error.h"
#include "engine/latent_maps.h"
#include "engine/validation.h"

namespace swimbird {
namespace {

Vocabulary host_vocabulary(const ModelSpec& spec) {
  validate(spec.config);
  validate_vocabulary(spec);
  Vocabulary vocabulary = spec.vocabulary;
  vocabulary.guide = spec.guide.data();
  return vocabulary;
}

}  // namespace

Engine::Engine(std::unique_ptr<Backend> backend, ModelSpec spec, const EngineOptions& options,
               const LoadProgress& progress, std::function<void()> on_events)
    : spec_(std::move(spec)),
      vocabulary_(host_vocabulary(spec_)),
      on_events_(std::move(on_events)),
      runner_(std::move(backend), spec_, options, progress),
      scheduler_(runner_.make_scheduler()),
      thread_([this] { run(); }) {}

void Engine::submit(Request request) {
  validate_request(request, spec_, runner_.limits());
  request.params.has_bias = !request.logit_bias.empty();
  auto sequence = std::make_shared<Sequence>(std::move(request), vocabulary_);
  const std::lock_guard lock(mutex_);
  if (stopping_) fail("the engine has stopped");
  submitted_.push_back(std::move(sequence));
  has_commands_.notify_one();
}

void Engine::cancel(uint64_t id) {
  const std::lock_guard lock(mutex_);
  cancelled_.push_back(id);
  has_commands_.notify_one();
}

EventBatch Engine::take_events() {
  const std::lock_guard lock(mutex_);
  return std::exchange(outbox_, {});
}

EngineStats Engine::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = published_;
  stats.waiting += static_cast<int>(submitted_.size());
  if (step_began_) stats.seconds_in_step = std::chrono::duration<double>(Clock::now() - *step_began_).count();
  return stats;
}

void Engine::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    has_commands_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

void Engine::run() {
  try {
    while (take_commands()) {
      step();
      publish();
    }
    while (!open_.empty()) cancel_open(open_.begin()->first);
    while (!launched_.empty()) read_oldest_step();
    publish();
  } catch (const std::exception& error) {
    publish(error.what());
  }
}

// Sleeps while there is nothing to do. False when it is time to stop.
bool Engine::take_commands() {
  std::unique_lock lock(mutex_);
  has_commands_.wait(lock, [&] {
    return stopping_ || !submitted_.empty() || !cancelled_.empty() || !open_.empty() || !launched_.empty();
  });
  for (SequencePtr& sequence : std::exchange(submitted_, {})) {
    open_.emplace(sequence->request.id, sequence);
    scheduler_.add(std::move(sequence));
  }
  for (const uint64_t id : std::exchange(cancelled_, {})) cancel_open(id);
  step_began_ = Clock::now();
  return !stopping_;
}

void Engine::step() {
  Plan plan = scheduler_.plan();
  const bool launches = !plan.empty();
  if (!launches && launched_.empty() && !open_.empty()) fail<std::logic_error>("the scheduler cannot make progress");
  publish();  // cancellations and admissions need not wait for the step
  if (launches) {
    launched_.push_back(runner_.launch(std::move(plan)));
    ++totals_.steps;
  }
  if (launches ? std::ssize(launched_) == runner_.limits().steps_in_flight : !launched_.empty()) read_oldest_step();
  const std::lock_guard lock(mutex_);
  step_began_.reset();
}

void Engine::read_oldest_step() {
  const LaunchedStep& step = launched_.front();
  runner_.wait(step);
  const int width = spec_.config.decoder.width;
  for (const ExportedRows& rows : step.exported) rows.sequence->record_embeddings(rows.image, rows.values, width);
  for (size_t row = 0; row < step.sampled.size(); ++row) {
    const SequencePtr& sequence = step.sampled[row];
    --sequence->unread_samples;
    if (!sequence->finished) record(sequence, step.results[row], step.hidden + row * width);
  }
  launched_.pop_front();
}

void Engine::record(const SequencePtr& sequence, const Sampled& sampled, const float* hidden) {
  const Request& request = sequence->request;
  const Slot& state = sequence->state;
  const int span_before = state.span_length;
  sequence->record(sampled.token, hidden, spec_.config.decoder.width, vocabulary_);

  Event event;
  event.id = request.id;
  event.sampled = sampled;
  event.top_logprobs = request.params.top_logprobs;
  if (state.generated == 1) {
    event.cached_tokens = sequence->cached_tokens;
    totals_.prompt_tokens += sequence->prompt_length();
    totals_.cached_prompt_tokens += sequence->cached_tokens;
  }
  if (state.generated == request.max_tokens) event.finish = Finish::kLength;
  if (!request.ignore_eos && is_eos(vocabulary_, sampled.token)) event.finish = Finish::kStop;
  if (request.return_latents && feeds_back(state)) event.vector = sequence->latents.rbegin()->second;

  const int ended_span = state.span_length == kNone ? span_before : event.finish ? state.span_length : 0;
  if (request.return_latent_maps && ended_span > 0) event.maps = latent_maps(*sequence, ended_span);

  if (event.finish) return finish(sequence, std::move(event));
  events_.push_back(std::move(event));
}

void Engine::cancel_open(uint64_t id) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;  // it finished first
  Event event;
  event.id = id;
  event.finish = Finish::kCancelled;
  finish(found->second, std::move(event));
}

void Engine::finish(SequencePtr sequence, Event event) {
  sequence->finished = true;
  scheduler_.remove(sequence);
  open_.erase(event.id);
  events_.push_back(std::move(event));
}

// Gauges go out with the events, so whoever hears of an ending sees its pages freed.
void Engine::publish(std::optional<std::string> failure) {
  static_cast<SchedulerStats&>(totals_) = scheduler_.stats();
  std::unique_lock lock(mutex_);
  published_ = totals_;
  const bool wakes = failure || (outbox_.events.empty() && !events_.empty());
  std::ranges::move(events_, std::back_inserter(outbox_.events));
  events_.clear();
  if (failure) {
    outbox_.failure = std::move(failure);
    stopping_ = true;
  }
  lock.unlock();
  if (wakes) on_events_();
}

}  // namespace swimbird
