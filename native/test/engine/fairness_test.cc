#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "engine/outbox.h"
#include "test/engine/simulation.h"

namespace swimbird::test {
namespace {

constexpr int kSlots = 8, kPages = 256, kPoolTokens = kPages * kPageTokens, kRows = 64;

// The encoder has two stages, and gets through 512 patches of one in a step.
class Fairness : public testing::Test, protected Simulation {
 protected:
  Fairness()
      : Simulation({kPages, kSlots, kRows, /*rows_beside_decode=*/32, /*max_exported_tokens=*/64},
                   {2, [](int, int) { return 1.0; }, 511, 256, {1024, 256, 64}, /*pool_pages=*/84}) {}

  // No two of these share a prefix.
  Request text(int prompt, int reply, int samples = 1) {
    Request request;
    request.cache_scope = std::to_string(++scopes_);
    add_text(request, prompt, 0);
    request.max_tokens = reply;
    request.seeds.resize(samples);
    return request;
  }

  Request picture(int side, int count = 1) {
    Request request = text(2, 1);
    for (int i = 0; i < count; ++i) add_image(request, side, side, i);
    return request;
  }

  void run(int steps) {
    while (steps-- > 0) step();
  }

  int steps_to_start(const Request& request) {
    const SequencePtr sequence = add(request).front();
    int steps = 0;
    for (; sequence->reply.empty() && steps < 10000; ++steps) step();
    return steps;
  }

  // Runs until `samples` have finished, with another request always open beside them. Returns how many were served.
  int finish_beside(const std::vector<SequencePtr>& samples, const std::function<Request()>& other, int most_steps) {
    int served = -1;
    for (SequencePtr last; most_steps-- > 0 && !std::ranges::all_of(samples, is_finished); step()) {
      if (last && !is_finished(last)) continue;
      last = add(other()).front();
      ++served;
    }
    EXPECT_TRUE(std::ranges::all_of(samples, is_finished));
    return served;
  }

  static bool is_finished(const SequencePtr& sequence) { return sequence->status == Status::kFinished; }
  static int slots_of(const std::vector<SequencePtr>& samples) {
    return static_cast<int>(std::ranges::count_if(samples, &Sequence::is_seated));
  }

  int scopes_ = 0;
};

TEST_F(Fairness, ARequestAloneTakesEverySlotAndThenSharesThem) {
  const auto first = add(text(4, 300, 20));
  step();
  EXPECT_EQ(slots_of(first), kSlots);
  const auto second = add(text(4, 300, 20));
  step();
  EXPECT_EQ(slots_of(second), kSlots / 2);
  EXPECT_EQ(steps_to_start(text(4, 1)), 1);
  EXPECT_EQ(scheduler.stats().preemptions, 0) << "a slot changes hands without its pages";
}

TEST_F(Fairness, MoreRequestsThanSlotsTakeTurns) {
  std::vector<std::vector<SequencePtr>> flood;
  for (int i = 0; i < 2 * kSlots; ++i) flood.push_back(add(text(4, 200, 16)));
  run(3 * kTurnSteps);
  for (const auto& samples : flood) EXPECT_GE(std::ssize(samples[0]->reply), kTurnSteps - 2);
  for (int i = 0; i < 5; ++i) EXPECT_LE(steps_to_start(text(4, 1)), kTurnSteps + 1);
}

TEST_F(Fairness, AShortRequestPassesAThousandThatWait) {
  for (const auto& [prompt, samples] : {std::pair(2, 16), std::pair(600, 16), std::pair(2, 1)}) {
    std::vector<SequencePtr> flood;
    for (int i = 0; i < 1000; ++i) std::ranges::copy(add(text(prompt, 400, samples)), std::back_inserter(flood));
    run(3 * kTurnSteps);
    for (int i = 0; i < 5; ++i) EXPECT_LE(steps_to_start(text(50, 20)), kTurnSteps + 4) << prompt;
    for (const SequencePtr& sequence : flood) scheduler.remove(sequence);
  }
}

TEST_F(Fairness, APausedRequestKeepsWhatItHasUntilAnotherNeedsIt) {
  const auto paused = add(text(3000, 50));
  run(50);
  scheduler.pause(*paused[0]->request);
  EXPECT_EQ(steps_to_start(text(20, 1)), 1);
  EXPECT_TRUE(step().empty());
  EXPECT_EQ(paused[0]->status, Status::kDecoding);
  EXPECT_EQ(steps_to_start(text(3000, 1)), ceil_div(3000, kRows));
  EXPECT_EQ(paused[0]->status, Status::kWaiting);
}

TEST_F(Fairness, ALateMaskCostsOneRow) {
  Request request = text(4, 10);
  request.permit.steps = 1;
  const SequencePtr sequence = add(request).front();
  run(5);
  EXPECT_EQ(rows, 4 + 1);
  EXPECT_EQ(sequence->status, Status::kAwaitingPermit);
  sequence->grant({}, {});
  run(9);
  EXPECT_TRUE(is_finished(sequence));
}

TEST_F(Fairness, ANewRequestTakesPagesFromManySamples) {
  add(text(4, 2000, kSlots - 1));
  while (scheduler.stats().preemptions == 0) step();
  EXPECT_LE(steps_to_start(text(1000, 1)), ceil_div(1000, 32));
}

TEST_F(Fairness, AShortPromptPassesOneThatFillsThePool) {
  const auto large = add(text(kPoolTokens - 8, 8));
  run(10);
  EXPECT_EQ(steps_to_start(text(20, 4)), 1);
  EXPECT_GT(finish_beside(
                large, [&] { return text(20, 4); }, 100 * kPatienceSteps),
            20);
  EXPECT_LT(rows, 2 * kPoolTokens) << "most of its pages outlast each eviction";
}

TEST_F(Fairness, ALongPrefillKeepsHalfOfTheRows) {
  const auto large = add(text(1000, 1));
  EXPECT_GT(finish_beside(
                large, [&] { return text(kRows, 1); }, 1000 / (kRows / 2) + 1),
            10);
}

TEST_F(Fairness, EqualPromptsAreServedInOrder) {
  const auto first = add(text(4 * kRows, 1)), second = add(text(4 * kRows, 1));
  run(4);
  EXPECT_TRUE(is_finished(first[0]));
  EXPECT_EQ(second[0]->held.computed, 0);
}

TEST_F(Fairness, ASmallPictureDoesNotWaitOutLargeOnes) {
  for (int i = 0; i < 3; ++i) add(picture(32));
  for (int i = 0; i < 12; ++i) {
    run(3);
    EXPECT_LE(steps_to_start(picture(4)), 3) << i;
  }
}

TEST_F(Fairness, ALargePictureKeepsHalfOfTheEncoder) {
  constexpr int kStepsAlone = 2 * 4096 / 512 + 1024 / kRows + 1;
  const auto large = add(picture(32));
  EXPECT_LE(finish_beside(
                large, [&] { return picture(8); }, 2 * kStepsAlone),
            kStepsAlone);
}

TEST_F(Fairness, OnePictureDoesNotWaitOutAVideo) {
  add(picture(8, 50));
  run(2);
  EXPECT_LE(steps_to_start(picture(8)), 6);
}

TEST_F(Fairness, SmallRequestsThatArriveTogetherPassALongQueue) {
  for (int i = 0; i < 300; ++i) add(text(400, 400, 4));
  run(40);
  std::vector<SequencePtr> small;
  for (int i = 0; i < 20; ++i) small.push_back(add(text(20, 2)).front());
  run(100);
  EXPECT_EQ(std::ranges::count_if(small, is_finished), 20);
}

// With more large requests than the pool holds, taking pages from each other would only waste rows.
TEST_F(Fairness, AQueueOfLargeRequestsDoesNotThrash) {
  for (const int prompt : {100, 400, 700}) {
    rows = 0;
    for (int i = 0; i < 100; ++i) add(text(prompt, 400));
    while (!step().empty()) continue;
    EXPECT_LE(rows, 100 * (prompt + 400) * 11 / 10) << prompt;
  }
}

TEST(Delivery, AShortReplyWaitsForOneRoundOfHeavyOnes) {
  constexpr int kHeavy = 300;
  Outbox outbox;
  const auto add = [&](uint64_t id, int events, int top_logprobs) {
    Event event{};
    event.id = id;
    event.top_logprobs = top_logprobs;
    while (events-- > 0) outbox.add(event);
  };
  for (int id = 1; id <= kHeavy; ++id) add(id, 10, 20);
  add(0, 4, kNone);
  std::vector<uint64_t> order, caught_up;
  while (!outbox.empty()) {
    for (const Event& event : outbox.take(caught_up)) order.push_back(event.id);
  }
  EXPECT_EQ(order.size(), 10 * kHeavy + 4);
  EXPECT_EQ(std::count(order.begin(), order.begin() + kHeavy + 4, 0), 4);
}

// Under any mix, everything finishes, few rows are computed twice, and short requests start soon.
TEST_F(Fairness, HoldsForRandomMixes) {
  std::mt19937 random(9);
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  for (int round = 0; round < 12; ++round) {
    SCOPED_TRACE(round);
    std::vector<SequencePtr> all;
    std::vector<int> waits;
    int needed = 0;
    const int before = rows;
    for (int i = 0; i < 24; ++i) {
      const int kind = below(4), prompt = 1 + below(kind == 0 ? kPoolTokens - 400 : 300);
      const Request request = kind == 1 ? picture(1 + below(32), 1 + below(3))
                                        : text(prompt, 1 + below(400), kind == 2 ? 1 + below(16) : 1);
      std::ranges::copy(add(request), std::back_inserter(all));
      needed += static_cast<int>(request.prompt.size() + request.seeds.size() * (request.max_tokens + kPageTokens));
      run(below(20));
      waits.push_back(steps_to_start(text(8, 2)));
      const SequencePtr chosen = all[below(static_cast<int>(all.size()))];
      if (below(4) > 0 || is_finished(chosen)) continue;
      scheduler.pause(*chosen->request);
      run(below(20));
      chosen->request->paused = false;
    }
    for (Plan plan; !(plan = step()).empty();) {
      std::set<int32_t> written;
      for (const Row& row : plan.rows) ASSERT_TRUE(written.insert(row.kv_index).second);
      ASSERT_LE(std::ssize(plan.rows), kRows);
    }
    ASSERT_TRUE(std::ranges::all_of(all, is_finished));
    EXPECT_EQ(scheduler.stats().kv_pages_used, 0);
    EXPECT_LE(rows - before, needed * 5 / 4);
    std::ranges::sort(waits);
    EXPECT_LE(waits[waits.size() / 2], 2);
    EXPECT_LE(waits.back(), kTurnSteps + 2);
  }
}

}  // namespace
}  // namespace swimbird::test
