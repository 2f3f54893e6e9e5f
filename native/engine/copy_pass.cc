#include "engine/copy_pass.h"

#include <algorithm>

namespace swimbird {
namespace {

Plan plan_pass(const std::vector<CopyTask>& tasks) {
  Plan plan;
  for (const CopyTask& task : tasks) {
    const Sequence& sequence = *task.sequence;
    const int rows = task.unread + task.ahead, end = sequence.length() + static_cast<int>(sequence.draft.size());
    for (int entry = end - rows; entry < end; ++entry) {
      plan.add_row(sequence, entry, Source::kToken, sequence.token(entry));
    }
    plan.add_run(task.sequence, rows, end, 1 + task.ahead);
  }
  plan.is_draft = true;
  plan.decode_rows = static_cast<int>(plan.rows.size());
  plan.decode_runs = static_cast<int>(plan.runs.size());
  return plan;
}

// Compares scores as the draw did, noise included. A rival with a higher one was ruled out by a filter or a mask.
float lead_of(const Sampled& sampled, const Slot& slot) {
  const auto score = [&](int32_t token, float logprob) {
    return logprob + slot.params.temperature * gumbel_noise(slot, token);
  };
  const float drawn = score(sampled.token, sampled.logprob);
  float lead = INFINITY;
  for (int i = 0; i < slot.params.top_logprobs; ++i) {
    const float gap = drawn - score(sampled.top_tokens[i], sampled.top_logprobs[i]);
    if (sampled.top_tokens[i] != sampled.token && gap >= 0) lead = std::min(lead, gap);
  }
  return lead;
}

// The draft's tokens before the next draw.
int tokens_before(const CopyTask& task) {
  return static_cast<int>(task.sequence->draft.size() + task.drawn.size()) - task.ahead;
}

bool draws_again(const CopyTask& task) {
  if (task.drawn.empty()) return true;
  return std::ssize(task.drawn) <= task.ahead &&
         task.drawn.back().token == task.sequence->draft[tokens_before(task) - 1];
}

}  // namespace

double run_copy(Runner& runner, std::vector<CopyTask>& tasks) {
  const Clock::time_point began = Clock::now();
  const Plan plan = plan_pass(tasks);
  runner.forward(plan);
  while (std::ranges::any_of(tasks, draws_again)) {
    std::vector<SampledRow> rows;
    std::vector<std::pair<CopyTask*, Slot>> draws;
    for (size_t i = 0; i < tasks.size(); ++i) {
      CopyTask& task = tasks[i];
      if (!draws_again(task)) continue;
      rows.push_back({task.sequence, plan.outputs[i].first_row + static_cast<int>(task.drawn.size())});
      draws.emplace_back(&task, runner.suppose_draft(*task.sequence, tokens_before(task)));
    }
    const Readback readback = runner.sample(std::move(rows));
    runner.wait(readback);
    for (size_t i = 0; i < draws.size(); ++i) {
      const auto& [task, slot] = draws[i];
      const Sampled& sampled = readback.results[readback.sampled[i].row];
      task->drawn.push_back({sampled.token, lead_of(sampled, slot)});
    }
  }
  return std::chrono::duration<double>(Clock::now() - began).count();
}

}  // namespace swimbird
