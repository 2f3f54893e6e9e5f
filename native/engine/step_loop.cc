#include "engine/step_loop.h"

#include <algorithm>
#include <functional>

#include "engine/copy_pass.h"
#include "engine/latent_maps.h"

namespace swimbird {
namespace {

using namespace std::chrono_literals;

// How long a step waits for a permit. Past that, the row is run again once the permit is here.
constexpr auto kWaitBesideDevice = 1ms;  // while a GPU is at the forward pass anyway
constexpr auto kWaitAlone = 100ms;       // while no other sequence could use the time
constexpr int kStepPerWait = 32;         // otherwise: this part of what the step has taken

constexpr auto kLeastStepForHints = 2ms;  // a shorter step gains more by running while its mask is made

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

bool lacks_permit(const Output& output) {
  return output.sequence->status != Status::kFinished && !output.sequence->is_permitted();
}

StartTimes start_times(const OpenRequest& request) {
  const Clock::time_point admitted = *request.admitted_at, encoded = request.encoded_at.value_or(admitted);
  return {seconds(admitted - request.submitted_at), seconds(encoded - admitted), seconds(Clock::now() - encoded)};
}

}  // namespace

StepLoop::StepLoop(const ModelSpec& spec, const EngineOptions& options, Runner& runner, Caller& caller)
    : vocabulary_(spec.vocabulary),
      width_(spec.config.decoder.width),
      runner_(runner),
      caller_(caller),
      scheduler_(runner.scheduler_limits(), runner.encoder_budget()) {
  const Limits& limits = runner.limits();
  if (limits.speculation == Speculation::kOff) return;
  DraftTools tools{limits.max_checked_rows, std::bind_front(&Scheduler::make_room_for_draft, &scheduler_), nullptr,
                   options.drafts_at_any_cost};
  if (limits.speculation == Speculation::kModel) tools.run_copy = std::bind_front(run_copy, std::ref(runner));
  speculator_.emplace(vocabulary_, std::move(tools));
}

void StepLoop::open(const std::vector<SequencePtr>& samples) {
  Samples& open = open_[samples.front()->request->id];
  open.request = samples.front()->request;
  for (const SequencePtr& sequence : samples) open.unfinished[sequence->sample] = sequence;
  scheduler_.add(samples);
}

void StepLoop::permit(uint64_t id, int sample, const Permit& permit) {
  const auto found = open_.find(id);
  if (found == open_.end() || !found->second.unfinished.contains(sample)) return;
  found->second.unfinished[sample]->grant(permit, vocabulary_);
}

void StepLoop::cancel(uint64_t id, std::optional<int> only) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  for (const auto& [sample, sequence] : std::map(found->second.unfinished)) {
    if (!only || sample == only) finish(sequence, {.id = id, .sample = sample, .finish = Finish::kCancelled});
  }
}

void StepLoop::set_paused(uint64_t id, bool paused) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  if (paused) return scheduler_.pause(*found->second.request);
  found->second.request->paused = false;
}

void StepLoop::set_behind(uint64_t id, bool behind) {
  if (const auto found = open_.find(id); found != open_.end()) found->second.request->behind = behind;
}

void StepLoop::close() {
  while (!open_.empty()) cancel(open_.begin()->first, std::nullopt);
  read_launched();
}

EngineStats StepLoop::stats() const {
  EngineStats stats = totals_;
  static_cast<SchedulerStats&>(stats) = scheduler_.stats();
  if (speculator_) {
    stats.drafted_tokens = speculator_->drafted();
    stats.accepted_tokens = speculator_->accepted();
  }
  return stats;
}

bool StepLoop::step() {
  const Clock::time_point began = Clock::now();
  const int64_t preemptions = scheduler_.stats().preemptions;
  const std::vector<SequencePtr>& decoding = scheduler_.begin_step();
  const bool speculates = speculator_ && !decoding.empty() && !scheduler_.is_prefilling();
  if (speculates) speculator_->propose(decoding);
  const Plan plan = scheduler_.plan();
  caller_.publish();  // cancellations and admissions need not wait for the step
  if (plan.empty()) {
    const bool has_changes = !launched_.empty() || scheduler_.stats().preemptions > preemptions;
    read_launched();
    return has_changes;
  }
  ++totals_.steps;
  runner_.encode(plan);
  const Clock::time_point encoded = Clock::now();
  for (const auto& request : plan.encoded_for) request->encoded_at = encoded;
  runner_.forward(plan);
  if (speculator_) runner_.wait_until_idle();
  const Clock::duration forward_time = Clock::now() - encoded;
  sample_in_order(plan.outputs, began);
  for (const Output& output : plan.outputs) scheduler_.roll_back(*output.sequence);
  read_launched(runner_.limits().steps_in_flight - 1);
  if (speculates) speculator_->learn(seconds(forward_time));
  if (speculates && forward_time >= kLeastStepForHints) await_hints(plan.outputs, began);
  return true;
}

// Samples each output's first row, and then each further row for as long as the draft before it proves right.
void StepLoop::sample_in_order(std::vector<Output> outputs, Clock::time_point began) {
  for (int place = 0;; ++place) {
    await_permits(outputs, began);
    std::erase_if(outputs, [](const Output& output) {
      return output.sequence->status == Status::kFinished || !output.sequence->is_permitted();
    });
    std::vector<SampledRow> rows;
    for (const Output& output : outputs) {
      rows.push_back({output.sequence, output.first_row + place});
      ++output.sequence->unread_samples;
    }
    launched_.push_back(runner_.sample(std::move(rows)));

    std::erase_if(outputs, [&](const Output& output) { return place + 1 == output.rows; });
    if (outputs.empty()) return;
    read_launched();
    std::erase_if(outputs, [&](const Output& output) {
      const Sequence& sequence = *output.sequence;
      return sequence.state.token != sequence.draft[place] || feeds_back(sequence.state);
    });
    if (outputs.empty()) return;
  }
}

void StepLoop::await_permits(const std::vector<Output>& outputs, Clock::time_point began) {
  const auto missing = [&] { return std::ranges::count_if(outputs, lacks_permit); };
  if (missing() == 0) return;
  read_launched();  // a permit follows from the token before
  caller_.publish();
  if (runner_.limits().steps_in_flight > 1) {
    for (const auto deadline = Clock::now() + kWaitBesideDevice; missing() > 0 && Clock::now() < deadline;) {
      if (!caller_.obey(deadline)) break;
    }
    if (missing() > 0) runner_.wait_until_idle();
  }
  for (const Clock::time_point now = Clock::now(); missing() > 0;) {
    const SchedulerStats stats = scheduler_.stats();
    const bool is_alone = missing() == stats.running + stats.waiting;
    const Clock::time_point deadline = now + (is_alone ? kWaitAlone : (now - began) / kStepPerWait);
    if (!caller_.obey(deadline) || Clock::now() >= deadline) return;
  }
}

// The next drafts are better for knowing the permits' masks and what they foretell.
void StepLoop::await_hints(const std::vector<Output>& outputs, Clock::time_point began) {
  const auto is_due = [](const Output& output) {
    return output.sequence->status == Status::kDecoding && lacks_permit(output);
  };
  const Clock::time_point now = Clock::now(), deadline = now + (now - began) / (2 * kStepPerWait);
  caller_.publish();
  while (std::ranges::any_of(outputs, is_due) && caller_.obey(deadline) && Clock::now() < deadline) continue;
}

void StepLoop::read_launched(size_t leaving) {
  for (; launched_.size() > leaving; launched_.pop_front()) {
    const Readback& step = launched_.front();
    runner_.wait(step);
    for (const ExportedRows& rows : step.exported) rows.request->record_embeddings(rows.image, rows.values, width_);
    for (const auto& [sequence, row] : step.sampled) {
      --sequence->unread_samples;
      if (sequence->status != Status::kFinished) record(sequence, step.results[row], step.hidden + row * width_);
    }
  }
}

void StepLoop::record(const SequencePtr& sequence, const Sampled& sampled, const float* hidden) {
  OpenRequest& request = *sequence->request;
  const Slot& state = sequence->state;
  const int span_before = state.span_length;
  sequence->record(sampled.token, hidden, width_, vocabulary_);

  Event event{request.id, sequence->sample, sampled, request.params.top_logprobs};
  if (!std::exchange(request.has_sampled, true)) event.times = start_times(request);
  if (state.generated == 1) {
    event.cached_tokens = sequence->cached_tokens;
    totals_.prompt_tokens += request.prompt_length();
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

void StepLoop::finish(SequencePtr sequence, Event event) {
  scheduler_.remove(sequence);
  std::map<int, SequencePtr>& unfinished = open_.at(event.id).unfinished;
  unfinished.erase(event.sample);
  if (unfinished.empty()) open_.erase(event.id);
  events_.push_back(std::move(event));
}

}  // namespace swimbird
