#include "engine/validation.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace swimbird {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) fail<std::range_error>(rule);
}

bool are_tokens(const std::vector<int32_t>& tokens, int vocabulary) {
  return std::ranges::all_of(tokens, [&](int32_t token) { return token >= 0 && token < vocabulary; });
}

void validate_images(const Request& request, const VisionConfig& vision, const Limits& limits) {
  int64_t free_from = 0;
  for (const PromptImage& image : request.images) {
    const PatchGrid grid = image.grid;
    require(grid.rows > 0 && grid.columns > 0 && grid.rows % kMergeSide == 0 && grid.columns % kMergeSide == 0,
            "an image's sides must be multiples of twice the patch size");
    require(int64_t{grid.rows} * grid.columns <= limits.max_image_tokens * kPatchesPerToken,
            "an image has more tokens than maxImageTokens");
    require(image.frames == 1 || image.frames == vision.temporal_patch_size,
            "an image must have 1 frame, or temporalPatchSize");
    require(image.offset >= free_from, "images must be in order and must not overlap");
    free_from = int64_t{image.offset} + image.tokens();
    require(free_from < std::ssize(request.prompt), "an image must end before the prompt does");
  }
}

void validate_sampling(const SamplingParams& params, int vocabulary) {
  require(params.temperature >= 0 && std::isfinite(params.temperature), "temperature must be 0 or more");
  require(params.top_p >= 0 && params.top_p <= 1, "topP must be from 0 to 1");
  require(params.min_p >= 0 && params.min_p <= 1, "minP must be from 0 to 1");
  require(params.top_k >= 0, "topK must be 0 or more");
  require(std::isfinite(params.presence_penalty + params.frequency_penalty), "penalties must be finite");
  require(params.repetition_penalty > 0 && std::isfinite(params.repetition_penalty),
          "repetitionPenalty must be above 0");
  require(params.max_latent_tokens >= 0, "maxLatentTokens must be 0 or more");
  require(params.top_logprobs >= kNone && params.top_logprobs <= std::min(kMaxTopLogprobs, vocabulary),
          "topLogprobs must be from 0 to 20");
}

}  // namespace

void validate_vocabulary(const Vocabulary& vocabulary) {
  for (const int32_t token : {vocabulary.latent_start, vocabulary.latent_step, vocabulary.latent_end}) {
    if (vocabulary.latent_start != kNone && (token < 0 || token >= vocabulary.size)) {
      fail("config.json: latent token ", token, " is outside the ", vocabulary.size, " rows of the embedding table");
    }
  }
}

void validate_permit(const Permit& permit, int vocabulary) {
  require(permit.steps >= 1, "a permit's steps must be 1 or more");
  require(are_tokens(permit.draft, vocabulary), "a permit's draft has a token outside the vocabulary");
  if (!permit.mask) return;
  const Mask& mask = *permit.mask;
  require(mask.size() == mask_words(vocabulary), "a mask must have a word for every 32 tokens of the vocabulary");
  const bool last_allows = mask.back() << (32 * mask.size() - vocabulary) != 0;
  require(last_allows || std::any_of(mask.begin(), mask.end() - 1, std::identity()), "a mask must allow some token");
}

void validate_request(const Request& request, const ModelSpec& spec, const Limits& limits) {
  const int vocabulary = spec.vocabulary.size;
  require(!request.prompt.empty(), "the prompt is empty");
  require(are_tokens(request.prompt, vocabulary), "the prompt has a token outside the vocabulary");
  require(request.max_tokens >= 1, "maxTokens must be 1 or more");
  require(std::ssize(request.prompt) + request.max_tokens <= limits.max_model_len,
          "the prompt and maxTokens together exceed maxModelLen");
  require(!request.seeds.empty(), "a request needs a seed for each sample");
  for (const auto& [token, bias] : request.logit_bias) {
    require(token >= 0 && token < vocabulary && std::isfinite(bias),
            "logitBias takes tokens of the vocabulary and finite values");
  }
  validate_permit(request.permit, vocabulary);
  validate_sampling(request.params, vocabulary);
  validate_images(request, spec.config.vision, limits);
}

}  // namespace swimbird
