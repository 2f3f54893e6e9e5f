#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "test/engine/tiny_model.h"

namespace swimbird::test {
namespace {

struct Case {
  Request request;
  std::vector<Reply> expected;  // for each sample
};

// Each sample alone, whole, cold and without drafts.
const std::vector<Case>& cases() {
  static const std::vector<Case> all = [] {
    std::mt19937 random(6);
    Client client({.speculation = false});
    std::vector<Case> made;
    for (int i = 0; i < 60; ++i) {
      Case& next = made.emplace_back(Case{random_request(random), {}});
      for (const uint64_t seed : next.request.seeds) {
        Request cold = next.request;
        cold.seeds = {seed};
        cold.cache_scope = "cold " + std::to_string(seed);
        next.expected.push_back(client.run(cold));
      }
    }
    return made;
  }();
  return all;
}

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(action, text) EXPECT_PRED_FORMAT2(testing::IsSubstring, text, error_of([&] { action; }))

TEST(Engine, TheCasesHaveSpansAndBothEndings) {
  const auto count = [](auto holds) {
    return std::ranges::count_if(cases(), holds, [](const Case& one) { return one.expected[0]; });
  };
  EXPECT_GE(count([](const Reply& reply) { return reply.numbers.size() > 5 * 48; }), 10);
  EXPECT_GE(count([](const Reply& reply) { return reply.finish == Finish::kStop; }), 3);
  EXPECT_GE(count([](const Reply& reply) { return reply.finish == Finish::kLength; }), 3);
}

// Batched, chunked, cached, benched, preempted, paused, drafted, with late masks and beside cancellations, every number
// has the same bits. SWIMBIRD_SOAK_REQUESTS makes it a longer soak.
TEST(Engine, RepliesDoNotDependOnScheduling) {
  const char* soak = std::getenv("SWIMBIRD_SOAK_REQUESTS");
  const int rounds = (soak ? std::stoi(soak) : 600) / 100;
  const EngineOptions settings[] = {{.kv_cache_tokens = 256, .max_batch_tokens = 37, .steps_in_flight = 2},
                                    {.kv_cache_tokens = 256, .max_batch_tokens = 5, .speculation = false},
                                    {.max_model_len = 256, .steps_in_flight = 2},
                                    {.kv_cache_tokens = 512, .max_sequences = 7, .speculation = true},
                                    {.kv_cache_tokens = 256, .max_batch_tokens = 20, .drafts_at_any_cost = true},
                                    {.max_model_len = 256, .max_sequences = 3, .drafts_at_any_cost = true}};
  std::mt19937 random(7);
  for (const EngineOptions& options : settings) {
    Client client(options);
    for (int round = 0; round < rounds; ++round) {
      std::vector<std::pair<uint64_t, const Case*>> sent;
      for (int i = 0; i < 25; ++i) {
        const Case& chosen = cases()[random() % cases().size()];
        sent.emplace_back(client.submit(chosen.request), &chosen);
      }
      for (const auto& [id, chosen] : sent) {
        if (random() % 2 != 0) continue;
        const bool pauses = id > 0 && random() % 2 == 0;
        if (pauses) client.engine.set_paused(id - 1, true);
        client.wait(id, random() % 8);
        if (pauses) client.engine.set_paused(id - 1, false);
        if (random() % 2 == 0) client.engine.cancel(id, random() % 2 ? std::optional(0) : std::nullopt);
      }
      for (const auto& [id, chosen] : sent) {
        for (int sample = 0; sample < std::ssize(chosen->expected); ++sample) {
          Reply expected = chosen->expected[sample];
          const Reply& reply = client.wait(id, SIZE_MAX, sample);
          if (reply.finish == Finish::kCancelled) {
            expected.tokens.resize(reply.tokens.size());
            expected.numbers.resize(reply.numbers.size());
            expected.finish = reply.finish;
          }
          ASSERT_TRUE(reply == expected) << "case " << chosen - cases().data() << ", setting " << &options - settings;
        }
      }
    }
    const EngineStats stats = client.engine.stats();
    EXPECT_EQ(stats.waiting + stats.running + stats.kv_pages_used, 0);
    EXPECT_GT(stats.cached_prompt_tokens, 0);
    if (options.drafts_at_any_cost) {
      EXPECT_GT(stats.accepted_tokens, 100);
      EXPECT_GT(stats.drafted_tokens, stats.accepted_tokens + 100);
    }
    EXPECT_TRUE(stats.preemptions > 0 || !options.kv_cache_tokens);
  }
}

TEST(Engine, ResumesExactlyInsideASpan) {
  Request request;
  add_image(request, 3, 3, 0);
  request.prompt.push_back(kLatentStart);
  request.max_tokens = request.params.max_latent_tokens = 100;
  request.logit_bias = {{kLatentEnd, -100.0f}};
  request.return_latents = request.return_latent_maps = true;
  const Reply expected = Client().run(request);
  ASSERT_EQ(expected.tokens, std::vector<int32_t>(100, kLatentStep));

  for (const int steps_in_flight : {1, 2}) {
    Client client({.kv_cache_tokens = 128, .max_batch_tokens = 7, .steps_in_flight = steps_in_flight});
    for (int i = 0; i < 20; ++i) client.submit(request);
    for (int id = 0; id < 20; ++id) EXPECT_TRUE(client.wait(id) == expected);
    EXPECT_GT(client.engine.stats().preemptions, 0);
  }
}

// A reply quoted in a later prompt has the same ids, but its <|latent|> tokens are ordinary ones.
TEST(Engine, NeverSharesPagesAfterAFedBackVector) {
  Request first;
  first.prompt = {1, 2, kLatentStart};
  first.max_tokens = first.params.max_latent_tokens = 40;
  first.logit_bias = {{kLatentEnd, -100.0f}};
  Client client;
  Request quoting = first;
  std::ranges::copy(client.run(first).tokens, std::back_inserter(quoting.prompt));
  quoting.params.top_logprobs = 0;
  EXPECT_TRUE(client.run(quoting) == Client().run(quoting));
  EXPECT_EQ(client.engine.stats().cached_prompt_tokens, 0);
}

Request endless_text(int tokens) {
  Request request;
  add_text(request, 5, 0);
  request.max_tokens = tokens;
  request.ignore_eos = true;
  return request;
}

TEST(Engine, EveryTokenIsOneThatItsPermitAllows) {
  Request request = endless_text(200);
  request.params.temperature = 2;
  request.params.max_latent_tokens = 1000;
  request.logit_bias = {{kLatentStart, -100.0f}};
  request.permit = permit_after({});
  const std::vector<int32_t> tokens = Client({.steps_in_flight = 2}).run(request).tokens;
  ASSERT_EQ(tokens.size(), 200u);
  for (auto token = tokens.begin(); token != tokens.end();) {
    const Permit permit = permit_after({tokens.begin(), token});
    for (int step = 0; step < permit.steps && token != tokens.end(); ++step, ++token) {
      EXPECT_TRUE(!permit.mask || (permit.mask->at(0) >> *token & 1)) << token - tokens.begin();
    }
  }
}

// The copy samples with the noise, bias and penalties of the real step, so it agrees even where a reply is random.
TEST(Engine, TheCopyFollowsASampledReply) {
  Request request = endless_text(300);
  request.params.temperature = 3;
  request.params.frequency_penalty = 0.2f;
  request.logit_bias = {{kLatentStart, -100.0f}};
  Client client({.drafts_at_any_cost = true});
  EXPECT_TRUE(client.run(request) == Client({.speculation = false}).run(request));
  EXPECT_LT(client.engine.stats().steps, 150);
}

TEST(Engine, AMaskOfOnlyEndsWinsOverMinTokens) {
  Request request = endless_text(9);
  request.ignore_eos = false;
  request.params.min_tokens = 5;
  request.permit.mask = std::make_shared<Mask>(1, 1 << kEos);
  EXPECT_EQ(Client().run(request).tokens, std::vector{kEos});
}

TEST(Engine, ASampleWithoutAPermitHoldsUpNobody) {
  for (const int steps_in_flight : {1, 2}) {
    Client client({.max_sequences = 1, .steps_in_flight = steps_in_flight});
    client.withholds_permits = true;
    const Reply expected = client.run(endless_text(20));
    Request held = endless_text(20);
    held.permit.steps = 3;
    const uint64_t id = client.submit(held);
    client.wait(id, 3);
    EXPECT_TRUE(client.run(endless_text(20)) == expected);
    EXPECT_EQ(client.wait(id, 3).tokens.size(), 3u);
    client.engine.permit(id, 0, {});
    EXPECT_TRUE(client.wait(id) == expected);
  }
}

TEST(Engine, StaysNearItsCallerAndDeliversRequestsInTurn) {
  Client client({.speculation = false});
  Request flood = endless_text(4000);
  flood.seeds.resize(8);
  client.submit(flood);
  client.submit(endless_text(2000));
  const auto steps_once_idle = [&] {
    for (int64_t before = -1;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      const EngineStats stats = client.engine.stats();
      if (stats.steps >= kMostQueuedWeight && std::exchange(before, stats.steps) == stats.steps) return stats.steps;
    }
  };
  EXPECT_LE(steps_once_idle(), kMostQueuedWeight + kMostQueuedWeight / 8);
  const EventBatch batch = client.engine.take_events();
  EXPECT_TRUE(batch.more);
  EXPECT_EQ(std::ssize(batch.events), kMostTakenWeight);
  EXPECT_EQ(std::ranges::count(batch.events, 1u, &Event::id), kMostTakenWeight / 2);
}

TEST(Engine, TwoEqualFramesAreAStillPictureAndTheirOrderMatters) {
  constexpr size_t kBytes = 4 * 6 * 4 * 4 * kChannels;
  Request request;
  add_image(request, 2, 3, 0);
  request.prompt.push_back(kLatentStart);
  request.params.max_latent_tokens = 1;
  request.logit_bias = {{kLatentEnd, -100.0f}};
  request.return_latents = true;
  const uint8_t* source = request.images[0].pixels;
  const auto vector_of = [&](const std::vector<int>& frames) {
    std::vector<uint8_t> pixels;
    for (const int frame : frames) pixels.insert(pixels.end(), source + frame * kBytes, source + (frame + 1) * kBytes);
    request.images[0].pixels = pixels.data();
    request.images[0].frames = static_cast<int>(frames.size());
    return Client().run(request).numbers;
  };
  const auto distance = [&](const std::vector<int>& frames, const std::vector<int>& others) {
    const std::vector<float> one = vector_of(frames), other = vector_of(others);
    float most = 0;
    for (size_t i = 0; i < one.size(); ++i) most = std::max(most, std::abs(one[i] - other[i]));
    return most;
  };
  EXPECT_LT(10 * distance({0}, {0, 0}), distance({0, 1}, {1, 0}));
}

TEST(Engine, StoppingEndsEverySequence) {
  Client client;
  const Request request = endless_text(4000);
  for (int i = 0; i < 100; ++i) client.submit(request);
  client.engine.stop();
  for (int id = 0; id < 100; ++id) EXPECT_EQ(client.wait(id).finish, Finish::kCancelled);
  EXPECT_ERROR(client.submit(request), "stopped");
}

TEST(Engine, SaysWhenAStepWillNotEnd) {
  static std::atomic<int> stage;
  stage = 0;
  cpu::Kernels hanging = *cpu::portable_kernels();
  hanging.attention = [](const Attention& op, const cpu::Context& context) {
    if (int first = 0; stage.compare_exchange_strong(first, 1)) stage.notify_all();
    stage.wait(1);
    cpu::portable_kernels()->attention(op, context);
  };
  Client client({}, make_cpu_backend({.host_bytes = size_t{1} << 32}, hanging));
  client.submit(endless_text(100));
  stage.wait(0);
  EXPECT_FALSE(client.engine.stop_within(std::chrono::milliseconds(1)));
  stage = 2;
  stage.notify_all();
  EXPECT_TRUE(client.engine.stop_within(std::chrono::minutes(1)));
}

TEST(Engine, ReportsItsOwnDeath) {
  cpu::Kernels failing = *cpu::portable_kernels();
  failing.sample = [](const Sample&, const cpu::Context&) { throw std::runtime_error("the device is lost"); };
  Client client({}, make_cpu_backend({.host_bytes = size_t{1} << 32}, failing));
  EXPECT_ERROR(client.run(cases()[0].request), "the device is lost");
  EXPECT_ERROR(client.submit(cases()[0].request), "stopped");
}

TEST(Engine, RefusesRequestsThatKernelsCouldNotRun) {
  Client client({.max_model_len = 64});
  const auto submit = [&](auto spoil) {
    Request request;
    add_image(request, 2, 2, 0);
    spoil(request);
    client.submit(request);
  };
  EXPECT_ERROR(submit([](Request& r) { r.prompt.clear(); }), "empty");
  EXPECT_ERROR(submit([](Request& r) { r.prompt[0] = kVocabulary; }), "vocabulary");
  EXPECT_ERROR(submit([](Request& r) { r.max_tokens = 60; }), "maxModelLen");
  EXPECT_ERROR(submit([](Request& r) { r.prompt.pop_back(); }), "must end before");
  EXPECT_ERROR(submit([](Request& r) { r.images.push_back(r.images[0]); }), "overlap");
  EXPECT_ERROR(submit([](Request& r) { r.images[0].grid = {1 << 16, 1 << 16}; }), "maxImageTokens");
  EXPECT_ERROR(submit([](Request& r) { r.logit_bias.emplace_back(-1, 0); }), "logitBias");
  EXPECT_ERROR(submit([](Request& r) { r.seeds.clear(); }), "seed");
  EXPECT_ERROR(submit([](Request& r) { r.images[0].frames = 3; }), "frame");
  EXPECT_ERROR(submit([](Request& r) { r.permit.steps = 0; }), "steps");
  EXPECT_ERROR(submit([](Request& r) { r.permit.draft = {kVocabulary}; }), "draft");
  EXPECT_ERROR(submit([](Request& r) { r.permit.mask = std::make_shared<Mask>(2, 1); }), "a word for every");
  EXPECT_ERROR(submit([](Request& r) { r.permit.mask = std::make_shared<Mask>(1, 1 << kVocabulary); }), "some token");
  EXPECT_ERROR(submit([](Request& r) { r.params.temperature = NAN; }), "temperature");
  EXPECT_ERROR(submit([](Request& r) { r.max_tokens = 59; }), "no error");
}

TEST(Engine, NamesWhatIsWrongWithACheckpoint) {
  const auto load = [](auto spoil) {
    ModelSpec spec = tiny_model();
    spoil(spec);
    Client({}, nullptr, spec);
  };
  EXPECT_ERROR(load([](ModelSpec& s) { s.config.decoder.tied = false; }), "no tensor lm_head.weight");
  EXPECT_ERROR(load([](ModelSpec& s) { s.config.decoder.mlp_width = 80; }), "gate_proj.weight has shape [72, 48]");
  EXPECT_ERROR(load([](ModelSpec& s) { s.config.decoder.width = 50; }), "hidden_size is 50");
  EXPECT_ERROR(load([](ModelSpec& s) { s.tensors[0].dtype = "I8"; }), "embed_tokens.weight is I8");
  EXPECT_ERROR(load([](ModelSpec& s) { s.tensors[0].offset = 1 << 17; }), "ends before tensor");
  EXPECT_ERROR(load([](ModelSpec& s) { s.tensors[0].offset |= 1; }), "holds NaN or infinity");
  EXPECT_ERROR(load([](ModelSpec& s) { s.tensors[0].file += ".absent"; }), ".absent: No such file");
  EXPECT_ERROR(load([](ModelSpec& s) { s.vocabulary.latent_end = kVocabulary; }), "latent token 21");
}

TEST(Engine, TakesTheCopyUnaskedOnlyIfMemoryIsToSpare) {
  constexpr size_t kGiB = size_t{1} << 30;
  const auto choice = [](std::optional<bool> asked, size_t available, DraftCopy copy) {
    const EngineOptions options{.speculation = asked};
    const BackendInfo cpu = make_cpu_backend({.host_bytes = available})->info();
    Limits limits = choose_limits(options, tiny_model().config, cpu);
    MemoryUse use{.weights = 12 * kGiB};
    fit_memory(options, cpu, /*page_bytes=*/2 << 20, copy, limits, use);
    return limits.speculation;
  };
  EXPECT_EQ(choice({}, 24 * kGiB, {4 * kGiB, 11 * kGiB}), Speculation::kModel);
  EXPECT_EQ(choice({}, 20 * kGiB, {4 * kGiB, 11 * kGiB}), Speculation::kText);
  EXPECT_EQ(choice(true, 20 * kGiB, {4 * kGiB, 11 * kGiB}), Speculation::kModel);
  EXPECT_EQ(choice(true, 24 * kGiB, {4 * kGiB, 4 * kGiB}), Speculation::kText);
  EXPECT_EQ(choice({}, 24 * kGiB, {1 << 20, 3 << 20}), Speculation::kOff);
  EXPECT_EQ(choice(false, 24 * kGiB, {4 * kGiB, 11 * kGiB}), Speculation::kOff);
  EXPECT_ERROR(choice(true, 16 * kGiB, {4 * kGiB, 11 * kGiB}), "leave out --speculation");
}

TEST(Engine, FitsTheKvPoolToMemoryOrSaysWhatToChange) {
  const auto with = [](size_t bytes) { return make_cpu_backend({.host_bytes = bytes}); };
  const MemoryUse use = Client().engine.runner().memory_use();
  const size_t tight = (use.weights + use.scratch + use.kv / 16) * 16 / 15;
  const Limits lowered = Client({}, with(tight)).engine.runner().limits();
  EXPECT_LT(lowered.max_model_len, 4096);
  EXPECT_EQ(lowered.max_model_len, lowered.kv_pages * kPageTokens);
  EXPECT_ERROR(Client({.max_model_len = 4096}, with(tight)), "Lower --max-model-len");
  EXPECT_ERROR(Client({}, with(use.weights)), "but the cpu has 0.00 GB available");
  EXPECT_ERROR(Client({.max_model_len = 100, .kv_cache_tokens = 64}), "does not fit");
}

}  // namespace
}  // namespace swimbird::test
