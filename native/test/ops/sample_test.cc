#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "test/ops/fixture.h"

namespace swimbird::test {
namespace {

constexpr int kWidth = 24;
constexpr int32_t kEos = 2, kStart = 5, kStep = 6, kEnd = 7;

// The state of a batch on the host. Row i belongs to slot `slot_of[i]`.
struct Batch {
  Vocabulary vocabulary;
  std::vector<int32_t> slot_of;
  std::vector<Slot> slots;
  std::vector<float> logits, hidden, bias, feedback;
  std::vector<uint16_t> history;
  std::vector<uint32_t> masks;

  size_t size() const { return vocabulary.size; }
  uint32_t* mask_of(int row) { return &masks[slot_of[row] * mask_words(vocabulary.size)]; }
  Slot& slot(int row) { return slots[slot_of[row]]; }
  std::span<float> logits_of(int row) { return std::span(logits).subspan(row * size(), size()); }
};

struct SampleTest : OpTest {
  Batch make_batch(int rows, int size, const SamplingParams& params = {}) {
    WorkLimits limits = small_limits();
    limits.runs = rows;
    limits.vocabulary = size;
    open(limits);
    Batch batch;
    batch.vocabulary = {size, kStart, kStep, kEnd, 2, {kEos, size - 1}};
    const int slots = rows + 1;
    batch.slot_of = permutation(slots);
    batch.slot_of.pop_back();
    for (int i = 0; i < slots; ++i) {
      batch.slots.push_back({.params = params, .generated = between(0, 50)});
      batch.slots.back().params.seed = mix_bits(between(0, 1 << 30));
    }
    batch.logits = floats(rows * batch.size(), 2);
    batch.hidden = floats(rows * kWidth);
    batch.feedback = floats(slots * kWidth);
    // What a slot's parameters do not ask for must not be read.
    batch.bias.assign(slots * batch.size(), NAN);
    batch.history.assign(slots * batch.size(), has_penalties(params) ? 0 : 0xffff);
    batch.masks.assign(slots * mask_words(size), 0);
    return batch;
  }

  // Runs one step on the device, and leaves its state in `batch`.
  std::vector<Sampled> step(Batch& batch) {
    Array logits(backend(), batch.logits), hidden(backend(), batch.hidden);
    Array bias(backend(), batch.bias), feedback(backend(), batch.feedback);
    Array slot_of(backend(), batch.slot_of);
    Array slots(backend(), batch.slots);
    Array history(backend(), batch.history);
    Array masks(backend(), batch.masks);
    Array<Sampled> out(backend(), batch.slot_of.size());
    backend().run(Sample{logits.get(), hidden.get(), slot_of.get(), static_cast<int>(batch.slot_of.size()), kWidth,
                         batch.vocabulary, slots.get(), history.get(), bias.get(), feedback.get(), out.get(),
                         masks.get()});
    batch.slots = slots.read();
    batch.history = history.read();
    batch.feedback = feedback.read();
    return out.read();
  }

  // Runs one step, and compares all that it writes with the oracle.
  std::vector<Sampled> check(Batch& batch) {
    Batch expected = batch;
    const std::vector<Sampled> out = step(batch);
    const Values all_logits = widen(batch.logits);
    for (int row = 0; row < std::ssize(out); ++row) {
      if (batch.slot_of[row] == kNone) continue;
      SCOPED_TRACE(testing::Message() << "row " << row << " of vocabulary " << batch.size());
      const size_t index = batch.slot_of[row];
      Slot& slot = expected.slots[index];
      uint16_t* history = &expected.history[index * batch.size()];
      const View logits = row_of(all_logits, row, batch.size());
      const int32_t drawn = oracle::draw(oracle::adjust(logits, slot, expected.vocabulary, history,
                                                        &expected.bias[index * batch.size()], batch.mask_of(row)),
                                         slot);
      EXPECT_EQ(out[row].token, advance(slot, drawn, expected.vocabulary, history));
      if (feeds_back(slot)) std::copy_n(&batch.hidden[row * kWidth], kWidth, &expected.feedback[index * kWidth]);
      if (slot.params.top_logprobs != kNone && out[row].token == drawn) {
        check_logprobs(out[row], logits, slot.params.top_logprobs);
      }
    }
    for (size_t i = 0; i < batch.slots.size(); ++i) {
      const auto state = [](const Slot& s) { return std::tuple(s.token, s.generated, s.span_length, s.masking); };
      EXPECT_EQ(state(batch.slots[i]), state(expected.slots[i])) << "slot " << i;
    }
    EXPECT_TRUE(same_bits(batch.history, expected.history));
    EXPECT_TRUE(same_bits(batch.feedback, expected.feedback));
    return out;
  }

  static void check_logprobs(const Sampled& out, View logits, int count) {
    constexpr double kTolerance = 5e-5;
    const Values logprobs = oracle::log_softmax(logits);
    EXPECT_NEAR(out.logprob, logprobs[out.token], kTolerance);
    std::vector<int32_t> best(logits.size());
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, std::greater(), [&](int32_t token) { return logits[token]; });
    for (int i = 0; i < count; ++i) {
      EXPECT_EQ(out.top_tokens[i], best[i]) << "rank " << i;
      EXPECT_NEAR(out.top_logprobs[i], logprobs[best[i]], kTolerance) << "rank " << i;
    }
  }

  // Draws from the same logits with many seeds, and counts each token.
  std::vector<int> tally(const std::vector<float>& logits, const SamplingParams& params, int rounds) {
    constexpr int kRows = 50;
    Batch batch = make_batch(kRows, static_cast<int>(logits.size()), params);
    batch.vocabulary.latent_start = kNone;
    for (int row = 0; row < kRows; ++row) std::ranges::copy(logits, batch.logits_of(row).begin());
    std::vector<int> counts(logits.size());
    for (int round = 0; round < rounds; ++round) {
      for (const Sampled& sampled : step(batch)) ++counts.at(sampled.token);
    }
    return counts;
  }
};

TEST_P(SampleTest, GreedyTakesTheLowestOfTheBest) {
  for (const int size : {9, 509, 5003}) {
    Batch batch = make_batch(4, size);
    batch.logits_of(0)[0] = batch.logits_of(1)[size - 1] = 50;
    for (const int token : {size - 2, 3, size / 2}) batch.logits_of(2)[token] = 50;
    for (float& logit : batch.logits_of(3)) logit -= 1000;
    EXPECT_EQ(check(batch)[2].token, 3);
  }
}

TEST_P(SampleTest, DrawsAsTheOracleDoesUnderEveryFilter) {
  for (const int size : {61, 4099}) {
    Batch batch = make_batch(32, size);
    for (int row = 0; row < 32; ++row) {
      SamplingParams& params = batch.slot(row).params;
      params.temperature = row & 8 ? 0.6f : 2.5f;
      if (row & 1) params.top_k = row & 16 ? between(1, 20) : between(50, 3000);
      if (row & 2) params.top_p = 0.1f * between(1, 9);
      if (row & 4) params.min_p = 0.02f * between(1, 20);
    }
    check(batch);
  }
}

TEST_P(SampleTest, FiltersKeepTiesAndApplyInOrder) {
  std::vector<float> logits;
  for (const float odds : {1.f, 8.f, 4.f, 4.f, 0.5f, 2.f, 0.25f, 0.25f}) logits.push_back(std::log(odds));
  const auto kept = [&](SamplingParams params) {
    params.temperature = 1;
    std::string tokens;
    const auto counts = tally(logits, params, 2);
    for (size_t token = 0; token < counts.size(); ++token) tokens += counts[token] ? std::to_string(token) : "";
    return tokens;
  };
  EXPECT_EQ(kept({.top_k = 2}), "123");
  EXPECT_EQ(kept({.top_p = 0.42f}), "123");
  EXPECT_EQ(kept({.top_p = 1e-9f}), "1");
  EXPECT_EQ(kept({.min_p = 0.2f}), "1235");
  EXPECT_EQ(kept({.min_p = 1}), "1");
  // top_p is a share of what the other filters left.
  EXPECT_EQ(kept({.top_p = 0.42f, .top_k = 4}), "1");
  EXPECT_EQ(kept({.top_p = 0.42f, .min_p = 0.2f}), "1");
}

TEST_P(SampleTest, DrawsWithTheRightOdds) {
  constexpr int kRounds = 20;
  const auto logits = floats(10, 0.7f);
  const SamplingParams params{.temperature = 0.8f};
  const auto counts = tally(logits, params, kRounds);
  const Values odds = oracle::distribution(widen(logits), params);
  const double draws = std::accumulate(counts.begin(), counts.end(), 0.0);
  double chi_squared = 0;
  for (size_t i = 0; i < odds.size(); ++i) chi_squared += std::pow(counts[i] - draws * odds[i], 2) / (draws * odds[i]);
  EXPECT_LT(chi_squared, 27.88);  // exceeded once in a thousand, with nine degrees of freedom
}

TEST_P(SampleTest, AppliesPenaltiesBiasAndMasks) {
  constexpr int kRows = 12, kSize = 83;
  Batch batch = make_batch(kRows, kSize, {.repetition_penalty = 1.7f, .top_logprobs = 3});
  for (uint16_t& entry : batch.history) entry = static_cast<uint16_t>(between(0, 2) | (between(0, 1) ? kInPrompt : 0));
  for (uint32_t& word : batch.masks) word = static_cast<uint32_t>(mix_bits(between(0, 1 << 30)));
  for (int row = 0; row < kRows; ++row) {
    Slot& slot = batch.slot(row);
    slot.params.temperature = row % 3 ? 0 : 0.9f;
    slot.params.top_k = 10;
    slot.params.presence_penalty = row & 1 ? 1.5f : 0;
    slot.params.frequency_penalty = row & 2 ? -0.4f : 0.6f;
    slot.masking = row % 4 == 1 ? Masking::kOff : Masking::kOn;
    slot.params.has_bias = row >= 6;
    if (slot.params.has_bias) std::ranges::copy(floats(kSize, 3), &batch.bias[batch.slot_of[row] * kSize]);
    for (float& logit : batch.logits_of(row)) logit -= row % 5 ? 0 : 20;
  }
  for (int i = 0; i < 4; ++i) check(batch);
}

TEST_P(SampleTest, HoldsBackTheEndUntilMinTokens) {
  Batch batch = make_batch(1, 40, {.min_tokens = 2});
  batch.slot(0).generated = 0;
  batch.logits[kEos] = 30, batch.logits[39] = 29, batch.logits[11] = 28;
  for (const int32_t token : {11, 11, kEos}) EXPECT_EQ(check(batch)[0].token, token);
}

TEST_P(SampleTest, AMaskHoldsAtAnyTemperatureAndWinsOverMinTokens) {
  Batch batch = make_batch(3, 70, {.temperature = 1e38f, .min_tokens = 100});
  for (int row = 0; row < 3; ++row) batch.slot(row).masking = row == 2 ? Masking::kOnlyEnds : Masking::kOn;
  batch.mask_of(0)[2] = 1;
  batch.mask_of(1)[0] = 1 << kEos | 1 << 9;
  batch.mask_of(2)[0] = 1 << kEos;
  const std::vector<Sampled> out = step(batch);
  EXPECT_EQ((std::array{out[0].token, out[1].token, out[2].token}), (std::array{64, 9, kEos}));
}

TEST_P(SampleTest, LeavesRowsWithoutASlotAlone) {
  Batch batch = make_batch(4, 40, {.frequency_penalty = 1});
  batch.slot_of[0] = batch.slot_of[2] = kNone;
  check(batch);
}

TEST_P(SampleTest, ReportsLogProbabilitiesOfTheRawLogits) {
  for (const int size : {21, 4099}) {
    Batch batch = make_batch(6, size, {.temperature = 1.3f, .top_k = 15, .has_bias = true});
    batch.bias = floats(batch.bias.size(), 3);
    for (int row = 0; row < 6; ++row) batch.slot(row).params.top_logprobs = std::min(row * row, kMaxTopLogprobs);
    check(batch);
  }
}

TEST_P(SampleTest, WalksThroughLatentSpans) {
  struct Move {
    int32_t best, recorded;
    bool feeds_back;
  };
  const Move moves[] = {
      {kEnd, kEnd, false},     {kStep, kStep, false},                                        // outside a span
      {kStart, kStart, false}, {kEnd, kEnd, false},                                          // an empty span
      {kStart, kStart, false}, {kEos, kStep, true},   {kEnd, kEnd, false}, {9, 9, false},    // closed by the model
      {kStart, kStart, false}, {kStart, kStep, true}, {9, kStep, true},    {9, kEnd, false}  // closed by the budget
  };
  Batch batch = make_batch(1, 16, {.max_latent_tokens = 2});
  for (const Move& move : moves) {
    batch.logits = floats(16);
    batch.logits[move.best] = 30;
    batch.hidden = floats(kWidth);
    EXPECT_EQ(check(batch)[0].token, move.recorded);
    EXPECT_EQ(batch.feedback[batch.slot_of[0] * kWidth] == batch.hidden[0], move.feeds_back);
  }
}

TEST_P(SampleTest, StaysWithinTheVocabularyWhateverTheLogits) {
  constexpr int kSize = 77;
  for (const SamplingParams params :
       {SamplingParams{.top_logprobs = 5}, SamplingParams{.temperature = 1}, SamplingParams{.temperature = 1e-30f},
        SamplingParams{.temperature = 1, .top_p = 0.5f, .min_p = 0.1f, .top_k = 5, .top_logprobs = 20}}) {
    Batch batch = make_batch(6, kSize, params);
    int row = 0;
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
      std::ranges::fill(batch.logits_of(row++), bad);
      batch.logits_of(row++)[40] = bad;
    }
    for (const Sampled& sampled : step(batch)) {
      EXPECT_TRUE(sampled.token >= 0 && sampled.token < kSize) << sampled.token;
      for (int i = 0; i < params.top_logprobs; ++i) {
        EXPECT_TRUE(sampled.top_tokens[i] >= 0 && sampled.top_tokens[i] < kSize) << sampled.top_tokens[i];
      }
    }
  }
}

TEST_P(SampleTest, TakesTheRealVocabulary) {
  Batch batch = make_batch(2, 151936, {.top_logprobs = 5});
  batch.slot(1).params = {.temperature = 0.7f, .top_p = 0.8f, .top_k = 20};
  check(batch);
}

SB_ON_EVERY_TARGET(SampleTest);

}  // namespace
}  // namespace swimbird::test
