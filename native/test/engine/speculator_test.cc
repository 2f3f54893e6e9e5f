// The drafting policy on an imaginary machine, whose time is a number that the test adds up.
#include <gtest/gtest.h>

#include "test/engine/tiny_model.h"

namespace swimbird::test {
namespace {

struct Work {
  int sequences = 1;
  double row_cost = 0.03;   // of each further row, in steps of one
  double copy_cost = 0.3;   // 0 if there is no copy
  double agreement = 0.92;  // of the copy
  int period = 1 << 30;     // after which a reply repeats itself
  int words = 1 << 20;
  bool knows_ties = false;  // the copy errs only where its lead is small
};

class Machine {
 public:
  explicit Machine(Work work) : work(work), speculator_({}, tools()) {
    Request request;
    request.prompt = {0};
    request.seeds.resize(work.sequences);
    sequences_ = open_samples(request, {});
  }

  // Runs some steps, and returns how many times as fast as plain steps they gave tokens.
  double speed_up(int steps) {
    time_ = 0;
    int tokens = 0;
    while (steps-- > 0) {
      speculator_.propose(sequences_);
      int rows = 0;
      for (const SequencePtr& sequence : sequences_) {
        const std::vector<int32_t> draft = std::exchange(sequence->draft, {});
        rows += 1 + static_cast<int>(draft.size());
        for (size_t place = 0; place <= draft.size(); ++place) {
          sequence->record(true_token(*sequence), nullptr, 0, {});
          ++tokens;
          if (place < draft.size() && draft[place] != sequence->reply.back()) break;
        }
      }
      speculator_.learn(take(1, rows));
    }
    return tokens * cost(1, work.sequences) / work.sequences / time_;
  }

  Work work;

 private:
  DraftTools tools() {
    DraftTools tools{kMostCheckedRows, [](Sequence&, int) { return true; }, nullptr};
    if (work.copy_cost == 0) return tools;
    tools.run_copy = [this](std::vector<CopyTask>& tasks) {
      int rows = 0;
      for (CopyTask& task : tasks) {
        rows += task.unread + task.ahead;
        const std::vector<int32_t>& draft = task.sequence->draft;
        for (size_t place = draft.size() - task.ahead; place <= draft.size(); ++place) {
          const bool is_wrong = uniform_(random_) > work.agreement;
          const bool is_tie = work.knows_ties && (is_wrong || uniform_(random_) > work.agreement);
          task.drawn.push_back({true_token(*task.sequence, place) + is_wrong, is_tie ? 0.1f : 3.0f});
          if (place < draft.size() && task.drawn.back().token != draft[place]) break;
        }
      }
      return take(work.copy_cost, rows);
    };
    return tools;
  }

  int32_t true_token(const Sequence& sequence, size_t ahead = 0) const {
    const uint64_t index = (sequence.reply.size() + ahead) % work.period;
    return static_cast<int32_t>(mix_bits(index << 8 | sequence.sample) % work.words);
  }

  double cost(double first_row, int rows) const { return first_row + work.row_cost * (rows - 1); }

  // What the clock says is noisy, drifts, and now and then includes an interruption.
  double take(double first_row, int rows) {
    time_ += cost(first_row, rows);
    drift_ *= 0.99 + 0.021 * uniform_(random_);
    return cost(first_row, rows) * drift_ * (0.9 + 0.2 * uniform_(random_)) * (random_() % 30 == 0 ? 5 : 1);
  }

  Speculator speculator_;
  std::vector<SequencePtr> sequences_;
  std::mt19937 random_{10};
  std::uniform_real_distribution<double> uniform_;
  double time_ = 0, drift_ = 0.05;
};

// The best fixed draft gives 1.84 here.
TEST(Speculator, ComesCloseToTheBestDraftLength) { EXPECT_GT(Machine({}).speed_up(400), 1.7); }

TEST(Speculator, StopsADraftAtANearTie) {
  EXPECT_GT(Machine({.knows_ties = true}).speed_up(1000), 1.08 * Machine({}).speed_up(1000));
}

// With three words, a third of the free guesses are right: too few to draft, but enough to save the copy passes.
TEST(Speculator, LetsTheCopyTryFreeGuesses) {
  EXPECT_GT(Machine({.words = 3}).speed_up(1000), 1.08 * Machine({}).speed_up(1000));
}

TEST(Speculator, CopiesRepeatedTextWithoutTheModel) {
  EXPECT_GT(Machine({.copy_cost = 0, .period = 20}).speed_up(200), 6);
  EXPECT_GT(Machine({.period = 20}).speed_up(200), 6);
}

TEST(Speculator, NeverCostsMoreThanThreePerCent) {
  std::mt19937 random(11);
  const auto pick = [&](auto... values) { return std::array{values...}[random() % sizeof...(values)]; };
  for (int round = 0; round < 60; ++round) {
    const Work work{.sequences = pick(1, 1, 2, 5, 12, 32),
                    .row_cost = pick(0.02, 0.1, 0.3, 1.0),
                    .copy_cost = pick(0.0, 0.3, 0.6, 1.0),
                    .agreement = pick(0.0, 0.3, 0.6, 0.9),
                    .words = pick(3, 30, 1 << 20)};
    EXPECT_GT(Machine(work).speed_up(400), 0.97) << work.sequences << " sequences, rows " << work.row_cost << ", copy "
                                                 << work.copy_cost << " at " << work.agreement << ", " << work.words;
  }
}

TEST(Speculator, FollowsAChangeInAcceptance) {
  Machine machine({});
  machine.speed_up(200);
  machine.work.agreement = 0;
  EXPECT_GT(machine.speed_up(600), 0.97);
  machine.work.agreement = 0.92;
  machine.speed_up(300);
  EXPECT_GT(machine.speed_up(200), 1.6);
}

TEST(Speculator, FindsTheLongestRepeatAndTheLatestOfThose) {
  const auto repeat_in = [](std::vector<int32_t> prompt, std::vector<int32_t> draft) {
    const SequencePtr sequence = open_samples({.prompt = prompt}, {}).front();
    sequence->draft = draft;
    const Repeat repeat = find_repeat(*sequence);
    return std::pair(repeat.length, repeat.next);
  };
  EXPECT_EQ(repeat_in({1, 2, 3}, {}), std::pair(0, kNone));
  EXPECT_EQ(repeat_in({1, 2, 7, 5, 2, 8, 1, 2}, {}), std::pair(2, 7));
  EXPECT_EQ(repeat_in({2, 7, 2, 8, 2}, {}), std::pair(1, 8));
  EXPECT_EQ(repeat_in({1, 2, 1}, {2, 1}), std::pair(3, 2));
}

}  // namespace
}  // namespace swimbird::test
