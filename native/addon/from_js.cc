#include "addon/from_js.h"

#include "base/error.h"

namespace swimbird::addon {
namespace {

template <class T>
std::array<T, 3> read_triple(Field field, T (Field::*read)() const) {
  const std::vector<Field> items = field.items();
  return {(items.at(0).*read)(), (items.at(1).*read)(), (items.at(2).*read)()};
}

DecoderConfig read_decoder(Field from) {
  return {.layers = from["layers"].integer(),
          .width = from["width"].integer(),
          .mlp_width = from["mlpWidth"].integer(),
          .heads = {from["heads"].integer(), from["kvHeads"].integer(), from["headSize"].integer()},
          .vocabulary = from["vocabulary"].integer(),
          .tied = from["tied"].boolean(),
          .norm_epsilon = from["normEpsilon"].real(),
          .rope_theta = from["ropeTheta"].number(),
          .mrope_section = read_triple(from["mropeSection"], &Field::integer)};
}

VisionConfig read_vision(Field from) {
  std::vector<int> deepstack_blocks;
  for (const Field& block : from["deepstackBlocks"].items()) deepstack_blocks.push_back(block.integer());
  return {.blocks = from["blocks"].integer(),
          .width = from["width"].integer(),
          .mlp_width = from["mlpWidth"].integer(),
          .heads = from["heads"].integer(),
          .patch_size = from["patchSize"].integer(),
          .temporal_patch_size = from["temporalPatchSize"].integer(),
          .position_grid_side = from["positionGridSide"].integer(),
          .deepstack_blocks = deepstack_blocks,
          .mean = read_triple(from["mean"], &Field::real),
          .std = read_triple(from["std"], &Field::real)};
}

TensorLocation read_tensor(Field from) {
  TensorLocation tensor{
      from["name"].text(), from["file"].text(), from["dtype"].text(), {}, from["offset"].large_integer()};
  for (const Field& side : from["shape"].items()) tensor.shape.push_back(side.large_integer());
  return tensor;
}

SamplingParams read_params(Field request) {
  const Field sampling = request["sampling"];
  return {.temperature = sampling["temperature"].real(),
          .top_p = sampling["topP"].real(),
          .min_p = sampling["minP"].real(),
          .top_k = sampling["topK"].integer(),
          .presence_penalty = sampling["presencePenalty"].real(),
          .frequency_penalty = sampling["frequencyPenalty"].real(),
          .repetition_penalty = sampling["repetitionPenalty"].real(),
          .min_tokens = request["minTokens"].integer(),
          .max_latent_tokens = request["maxLatentTokens"].integer(),
          .top_logprobs = request["topLogprobs"].optional_integer().value_or(kNone)};
}

PromptImage read_prompt_image(Field from, int patch_size) {
  const int frames = from["frames"].optional_integer().value_or(1);
  const auto [pixels, size] = read_image(from, frames);
  if (size.width % patch_size != 0 || size.height % patch_size != 0) {
    fail<std::range_error>("an image's sides must be multiples of twice the patch size");
  }
  return {from["offset"].integer(),
          {size.height / patch_size, size.width / patch_size},
          pixels,
          from["digest"].text(),
          frames};
}

std::vector<uint64_t> seeds_from(uint64_t first, int samples) {
  constexpr uint64_t kStride = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio, so that near seeds share no sample
  std::vector<uint64_t> seeds;
  for (int sample = 0; sample < samples; ++sample) seeds.push_back(first + sample * kStride);
  return seeds;
}

}  // namespace

ModelConfig read_model_config(Field from) {
  return {read_decoder(from["decoder"]), read_vision(from["vision"]), from["maxPositions"].integer()};
}

ModelSpec read_model_spec(Field from) {
  ModelSpec spec{.config = read_model_config(from), .tensors = {}, .vocabulary = {}};
  for (const Field& tensor : from["tensors"].items()) spec.tensors.push_back(read_tensor(tensor));

  Vocabulary& vocabulary = spec.vocabulary;
  vocabulary.size = spec.config.decoder.vocabulary;
  if (const Field latent = from["latentTokens"]) {
    vocabulary.latent_start = latent["start"].integer();
    vocabulary.latent_step = latent["step"].integer();
    vocabulary.latent_end = latent["end"].integer();
  }
  for (const Field& token : from["eosTokens"].items()) {
    if (vocabulary.eos_count == kMaxEosTokens) fail("generation_config.json: more than ", kMaxEosTokens, " end tokens");
    vocabulary.eos[vocabulary.eos_count++] = token.integer();
  }
  return spec;
}

BackendOptions read_backend_options(Field from) {
  BackendOptions options;
  options.threads = from["threads"].integer();
  if (options.threads < 1 || options.threads > 1024) fail("--threads must be from 1 to 1024");
  options.host_bytes = from["hostBytes"].large_integer();
  if (const Field quantization = from["quantization"]) options.quantization = quantization.text();
  options.pack_weights = from["packWeights"].optional_boolean();
  if (const Field tuning = from["tuning"]) options.tuning = tuning.text();
  return options;
}

EngineOptions read_engine_options(Field from) {
  return {from["maxModelLen"].optional_integer(),    from["kvCacheTokens"].optional_integer(),
          from["maxBatchTokens"].optional_integer(), from["maxSequences"].optional_integer(),
          from["stepsInFlight"].optional_integer(),  from["speculation"].optional_boolean()};
}

Request read_request(Field from, int patch_size) {
  Request request;
  const std::span prompt = from["prompt"].elements<int32_t>(napi_int32_array);
  request.prompt.assign(prompt.begin(), prompt.end());
  for (const Field& image : from["images"].items()) request.images.push_back(read_prompt_image(image, patch_size));
  request.cache_scope = from["cacheScope"].text();
  request.params = read_params(from);
  request.seeds = seeds_from(from["seed"].bits(), from["samples"].integer());
  if (const Field permit = from["permit"]) request.permit = read_permit(permit);
  for (const Field& entry : from["sampling"]["logitBias"].items()) {
    const std::vector<Field> pair = entry.items();
    request.logit_bias.emplace_back(pair.at(0).integer(), pair.at(1).real());
  }
  request.max_tokens = from["maxTokens"].integer();
  request.ignore_eos = from["ignoreEos"].boolean();
  request.return_latents = from["returnLatents"].boolean();
  request.return_latent_maps = from["returnLatentMaps"].boolean();
  return request;
}

Permit read_permit(Field from) {
  Permit permit;
  if (!(from["steps"].number() >= INT_MAX)) permit.steps = from["steps"].integer();
  if (const Field mask = from["mask"]) {
    const std::span words = mask.elements<uint32_t>(napi_uint32_array);
    permit.mask = std::make_shared<const Mask>(words.begin(), words.end());
  }
  if (const Field draft = from["draft"]) {
    const std::span tokens = draft.elements<int32_t>(napi_int32_array);
    permit.draft.assign(tokens.begin(), tokens.end());
  }
  return permit;
}

RgbImage read_image(Field from, int frames) {
  const std::span pixels = from["pixels"].bytes();
  const cpu::Size size{from["width"].integer(), from["height"].integer()};
  if (size.width < 1 || size.height < 1 || pixels.size() != 1.0 * frames * kChannels * size.width * size.height) {
    fail<std::range_error>("an image must have width × height × 3 bytes of pixels for each frame");
  }
  return {pixels.data(), size};
}

}  // namespace swimbird::addon
