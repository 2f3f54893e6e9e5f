#include "test/engine/tiny_model.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"

namespace swimbird::test {
namespace {

constexpr int kPatch = 4, kNoiseValues = 1 << 15;

// Every tensor is a stretch of this one file.
struct NoiseFile {
  NoiseFile() {
    std::mt19937 random(4);
    std::normal_distribution<float> normal(0, 0.3f);
    std::vector<Bf16> values(2 * kNoiseValues);
    for (Bf16& value : values) value = to_bf16(normal(random));
    std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(values.data()), 4 * kNoiseValues);
  }
  ~NoiseFile() { std::remove(path.c_str()); }

  const std::string path = testing::TempDir() + "swimbird-noise-" + std::to_string(getpid());
};

std::unique_ptr<Backend> or_cpu(std::unique_ptr<Backend> backend) {
  return backend ? std::move(backend) : make_cpu_backend({.threads = 2, .host_bytes = size_t{1} << 32});
}

}  // namespace

ModelSpec tiny_model() {
  static const NoiseFile noise;
  ModelSpec spec;
  spec.config = {{2, 48, 72, {4, 2, 32}, kVocabulary, true, 1e-6f, 1e4, {6, 5, 5}},
                 {2, 32, 40, 1, kPatch, 2, 3, {0}, {0.5f, 0.5f, 0.5f}, {0.5f, 0.5f, 0.5f}},
                 4096};
  spec.vocabulary = {kVocabulary, kLatentStart, kLatentStep, kLatentEnd, 1, {kEos}};

  std::mt19937 random(5);
  using Modules = std::vector<std::pair<std::string, std::vector<int64_t>>>;
  const auto add = [&](const std::string& prefix, const Modules& modules) {
    for (const auto& [module, shape] : modules) {
      const auto offset = [&] { return static_cast<int64_t>(2 * (random() % kNoiseValues)); };
      spec.tensors.push_back({prefix + module + ".weight", noise.path, "BF16", shape, offset()});
      spec.tensors.push_back({prefix + module + ".bias", noise.path, "BF16", {shape[0]}, offset()});
    }
  };
  add("model.language_model.", {{"embed_tokens", {kVocabulary, 48}}, {"norm", {48}}});
  add("model.visual.", {{"patch_embed.proj", {32, 3, 2, kPatch, kPatch}},
                        {"pos_embed", {9, 32}},
                        {"merger.norm", {32}},
                        {"deepstack_merger_list.0.norm", {128}}});
  for (const std::string merger : {"merger.", "deepstack_merger_list.0."}) {
    add("model.visual." + merger, {{"linear_fc1", {128, 128}}, {"linear_fc2", {48, 128}}});
  }
  for (const std::string index : {"0.", "1."}) {
    const std::string layer = "model.language_model.layers." + index, block = "model.visual.blocks." + index;
    add(layer, {{"input_layernorm", {48}}, {"post_attention_layernorm", {48}}});
    add(layer + "self_attn.", {{"q_proj", {128, 48}},
                               {"k_proj", {64, 48}},
                               {"v_proj", {64, 48}},
                               {"o_proj", {48, 128}},
                               {"q_norm", {32}},
                               {"k_norm", {32}}});
    add(layer + "mlp.", {{"gate_proj", {72, 48}}, {"up_proj", {72, 48}}, {"down_proj", {48, 72}}});
    add(block, {{"norm1", {32}}, {"norm2", {32}}, {"attn.qkv", {96, 32}}, {"attn.proj", {32, 32}}});
    add(block + "mlp.", {{"linear_fc1", {40, 32}}, {"linear_fc2", {32, 40}}});
  }
  return spec;
}

void add_text(Request& request, int tokens, unsigned seed) {
  std::minstd_rand random(seed + 1);
  while (tokens-- > 0) request.prompt.push_back(static_cast<int32_t>(random() % kLatentStart));
}

void add_image(Request& request, int rows, int columns, unsigned seed) {
  static const std::vector<uint8_t> pixels = [] {
    std::minstd_rand random;
    std::vector<uint8_t> bytes(1 << 20);
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() >> 8);
    return bytes;
  }();
  request.images.push_back(
      {static_cast<int>(request.prompt.size()), {2 * rows, 2 * columns}, pixels.data() + seed, std::to_string(seed)});
  request.prompt.resize(request.prompt.size() + rows * columns, 0);
  request.prompt.push_back(1);
}

Request random_request(std::mt19937& random) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  Request request;
  add_text(request, 20 * below(2), 0);
  for (int images = below(3); images > 0; --images) {
    const int side = below(3);
    add_image(request, 1 + 3 * side, 3 + 2 * side, below(3));
    if (below(6) == 0) request.images.back().frames = 2;
  }
  const int question = below(30);
  add_text(request, 1 + question, question);
  if (below(8) == 0) request.prompt.push_back(kLatentStart);
  request.cache_scope = below(4) == 0 ? "other" : "";
  request.max_tokens = 1 + below(50);
  request.ignore_eos = below(3) > 0;
  request.return_latents = true;
  request.return_latent_maps = below(4) == 0;
  if (below(3) == 0) request.permit = permit_after({});
  request.seeds = {random()};
  if (below(4) == 0) request.seeds = {random(), random(), random()};
  request.params = {.temperature = below(3) * 0.7f,
                    .top_p = 0.95f,
                    .min_tokens = below(4),
                    .max_latent_tokens = below(12),
                    .top_logprobs = 1};
  if (below(2)) request.logit_bias = {{kLatentStart, 2.0f}, {kEos, 2.0f}};
  if (below(3) == 0) request.params.frequency_penalty = 0.3f;
  if (below(3) == 0) request.params.repetition_penalty = 1.2f;
  return request;
}

Permit permit_after(const std::vector<int32_t>& reply) {
  uint64_t hash = 1;
  for (const int32_t token : reply) hash = mix_bits(hash + token);
  const int32_t sure = static_cast<int32_t>(hash % kLatentStart);
  switch (hash >> 32 & 7) {
    case 0: return {nullptr, 3};
    case 1:
    case 2: return {std::make_shared<Mask>(1, 1u << sure), 2, {sure, sure, 3}};
    default: return {std::make_shared<Mask>(1, static_cast<uint32_t>(hash >> 40) | 1u << sure), 1};
  }
}

Client::Client(EngineOptions options, std::unique_ptr<Backend> backend, ModelSpec spec)
    : engine(
          or_cpu(std::move(backend)), std::move(spec), options, [](size_t, size_t) {},
          [this] {
            const std::lock_guard lock(mutex_);
            has_events_ = true;
            woken_.notify_one();
          }) {}

uint64_t Client::submit(Request request) {
  const uint64_t id = request.id = requests_.size();
  requests_.emplace_back(request.seeds.size(), Sample{{}, request.permit.steps});
  engine.submit(std::move(request));
  return id;
}

const Reply& Client::wait(uint64_t id, size_t tokens, int sample) {
  const Reply& reply = requests_[id][sample].reply;
  while (!reply.finish && reply.tokens.size() < tokens) {
    {
      std::unique_lock lock(mutex_);
      woken_.wait(lock, [&] { return std::exchange(has_events_, false); });
    }
    for (bool more = true; more;) {
      const EventBatch batch = engine.take_events();
      if (batch.failure) fail(*batch.failure);
      for (const Event& event : batch.events) receive(event);
      more = batch.more;
    }
  }
  return reply;
}

void Client::receive(const Event& event) {
  auto& [reply, permitted] = requests_[event.id][event.sample];
  EXPECT_FALSE(reply.finish) << "an event came after the last";
  reply.finish = event.finish;
  if (!event.sampled) return;
  reply.tokens.push_back(event.sampled->token);
  if (event.top_logprobs != kNone) reply.numbers.push_back(event.sampled->logprob);
  std::ranges::copy(event.vector, std::back_inserter(reply.numbers));
  if (event.maps) {
    for (const std::vector<float>& map : *event.maps) std::ranges::copy(map, std::back_inserter(reply.numbers));
  }
  if (std::ssize(reply.tokens) != permitted || withholds_permits) return;
  const Permit permit = permit_after(reply.tokens);
  permitted += permit.steps;
  engine.permit(event.id, event.sample, permit);
}

}  // namespace swimbird::test
