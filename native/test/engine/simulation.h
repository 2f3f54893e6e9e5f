// The scheduler without a model: every sample is token 0, and is read at once.
#pragma once

#include "test/engine/tiny_model.h"

namespace swimbird::test {

class Simulation {
 public:
  Simulation(SchedulerLimits limits, EncoderBudget encoder) : scheduler(limits, std::move(encoder)) {}

  std::vector<SequencePtr> add(Request request) {
    request.id = ++last_id_;
    std::vector<SequencePtr> samples = open_samples(std::move(request), vocabulary_);
    scheduler.add(samples);
    return samples;
  }

  Plan step() {
    scheduler.begin_step();
    Plan plan = scheduler.plan();
    rows += static_cast<int>(plan.rows.size());
    for (const Output& output : plan.outputs) {
      Sequence& sequence = *output.sequence;
      if (sequence.is_permitted()) {
        sequence.record(0, nullptr, 0, vocabulary_);
        sequence.request->has_sampled = true;
      }
      if (sequence.steps_left() == 0) scheduler.remove(output.sequence);
      scheduler.roll_back(sequence);
    }
    return plan;
  }

  Scheduler scheduler;
  int rows = 0;

 private:
  const Vocabulary vocabulary_{.size = kVocabulary};
  uint64_t last_id_ = 0;
};

}  // namespace swimbird::test
