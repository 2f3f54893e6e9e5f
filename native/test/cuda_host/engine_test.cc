// The whole engine on the emulated back end, where work runs late and host memory must be pinned.
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "backend/cuda/cuda_backend.h"
#include "test/engine/tiny_model.h"

namespace swimbird::test {
namespace {

// Its tokens are forced, so that rounding cannot change them.
Request latent_span_after_two_images() {
  Request request;
  add_image(request, 5, 6, 0);
  add_image(request, 2, 3, 1);
  request.images.back().frames = 2;
  request.prompt.push_back(kLatentStart);
  request.max_tokens = request.params.max_latent_tokens = 3;
  request.logit_bias = {{kLatentEnd, -100.0f}};
  request.return_latents = request.return_latent_maps = true;
  return request;
}

TEST(CudaEngine, GivesTheVectorsAndMapsThatTheCpuDoes) {
  const Request request = latent_span_after_two_images();
  const Reply expected = Client().run(request);
  ASSERT_EQ(expected.numbers.size(), 3 * 48 + 5 * 6 + 2 * 3u);

  for (const char* tuning : {"", "fuse-norms"}) {
    // The first image takes several steps to export, and the second request finds its prompt cached.
    Client client({.kv_cache_tokens = 256, .max_batch_tokens = 7}, make_cuda_backend({.tuning = tuning}));
    for (const uint64_t id : {client.submit(request), client.submit(request)}) {
      const Reply& reply = client.wait(id);
      ASSERT_EQ(reply.numbers.size(), expected.numbers.size());
      for (size_t i = 0; i < reply.numbers.size(); ++i)
        ASSERT_NEAR(reply.numbers[i], expected.numbers[i], 0.02) << tuning;
    }
    EXPECT_GT(client.engine.stats().cached_prompt_tokens, 0);
  }
}

// Each permit leaves one token, so that rounding cannot change it. The free request makes the others' masks late.
TEST(CudaEngine, TakesMasksWithGraphsAndTwoStepsInFlight) {
  Client client({.kv_cache_tokens = 256, .max_batch_tokens = 7}, make_cuda_backend({}));
  client.withholds_permits = true;
  const auto only = [](int32_t token) { return Permit{std::make_shared<Mask>(1, 1u << token), 1}; };
  Request request{.prompt = {1, 2}, .seeds = {1, 2}, .permit = only(0), .max_tokens = 6};
  const uint64_t id = client.submit(request);
  const uint64_t free = client.submit({.prompt = {3}, .max_tokens = 8, .ignore_eos = true});
  for (int step = 1; step < 6; ++step) {
    if (step == 3) client.wait(free);
    for (const int sample : {0, 1}) {
      client.wait(id, step, sample);
      client.engine.permit(id, sample, only(step + 10 * sample));
    }
  }
  EXPECT_EQ(client.wait(id).tokens, (std::vector{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(client.wait(id, SIZE_MAX, 1).tokens, (std::vector{0, 11, 12, 13, 14, 15}));
}

// A high temperature makes the noise decide, so that rounding does not.
TEST(CudaEngine, DraftsOnlyWhenAskedAndGivesTheSameTokens) {
  Request request{.prompt = {1, 2},
                  .params = {.temperature = 100},
                  .permit = permit_after({}),
                  .max_tokens = 14,
                  .ignore_eos = true};
  EngineOptions options{.kv_cache_tokens = 256, .max_batch_tokens = 7};
  Client plain(options, make_cuda_backend({}));
  EXPECT_EQ(plain.engine.runner().limits().speculation, Speculation::kOff);
  options.speculation = options.drafts_at_any_cost = true;
  Client drafting(options, make_cuda_backend({}));
  EXPECT_EQ(drafting.run(request).tokens, plain.run(request).tokens);
  EXPECT_GT(drafting.engine.stats().accepted_tokens, 0);
}

// Two decode at a time, with drafts whose lengths differ from step to step.
TEST(CudaEngine, ChecksTheDraftsOfSeveralSequencesInGraphs) {
  const Request request{.prompt = {1, 2},
                        .params = {.temperature = 1.5},
                        .seeds = {1, 2, 3, 4, 5, 6},
                        .max_tokens = 12,
                        .ignore_eos = true};
  const auto replies = [&](const char* tuning) {
    Client client({.kv_cache_tokens = 256,
                   .max_batch_tokens = 7,
                   .max_sequences = 2,
                   .speculation = true,
                   .drafts_at_any_cost = true},
                  make_cuda_backend({.tuning = tuning}));
    const uint64_t id = client.submit(request);
    std::vector<std::vector<int32_t>> tokens;
    for (int sample = 0; sample < 6; ++sample) tokens.push_back(client.wait(id, SIZE_MAX, sample).tokens);
    EXPECT_GT(client.engine.stats().accepted_tokens, 20);
    return tokens;
  };
  const auto expected = replies("eager");
  const int before = cuda_host::machine().graph_launches;
  EXPECT_EQ(replies(""), expected);
  EXPECT_GT(cuda_host::machine().graph_launches - before, 20);
}

TEST(CudaEngine, FusesEveryNormOfAStepButTheFirstAndTheLast) {
  const auto launches = [](const BackendOptions& options) {
    Client client({.kv_cache_tokens = 256, .max_batch_tokens = 7}, make_cuda_backend(options));
    const int before = cuda_host::machine().launches;
    client.run({.prompt = {1}});
    return cuda_host::machine().launches - before;
  };
  for (BackendOptions options : {BackendOptions{}, {.pack_weights = true}, {.quantization = "fp8"}}) {
    const int separate = launches(options);
    options.tuning = "fuse-norms";
    EXPECT_EQ(separate - launches(options), 2 * tiny_model().config.decoder.layers - 1);
  }
}

}  // namespace
}  // namespace swimbird::test
