#include "scheduler/sequence.h"

#include <algorithm>
#include <bit>

#include "backend/batch.h"

namespace swimbird {
namespace {

bool allows_only_ends(const Mask& mask, const Vocabulary& vocabulary) {
  for (int word = 0; word < std::ssize(mask); ++word) {
    for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      const int32_t token = 32 * word + std::countr_zero(bits);
      if (token < vocabulary.size && !is_eos(vocabulary, token)) return false;
    }
  }
  return true;
}

}  // namespace

Sequence::Sequence(std::shared_ptr<OpenRequest> from, int sample, const Vocabulary& vocabulary)
    : request(std::move(from)), sample(sample) {
  state.params = request->params;
  state.params.seed = request->seeds[sample];
  state.token = request->prompt.back();
  if (state.token == vocabulary.latent_start) state.span_length = 0;
  grant(request->permit, vocabulary);
}

std::vector<SequencePtr> open_samples(Request request, const Vocabulary& vocabulary) {
  const auto open = std::make_shared<OpenRequest>(std::move(request));
  std::vector<SequencePtr> samples;
  for (int sample = 0; sample < std::ssize(open->seeds); ++sample) {
    samples.push_back(std::make_shared<Sequence>(open, sample, vocabulary));
  }
  return samples;
}

std::string Sequence::page_key(int page) const {
  std::string key;
  if (page == 0) append_to_key(key, request->cache_scope);
  for (int index = page * kPageTokens; index < (page + 1) * kPageTokens; ++index) {
    // An image is named where it starts. The chain carries that to its later pages.
    const int image = request->image_at(index);
    if (image != kNone && request->images[image].offset == index) {
      append_to_key(key, kNone);
      append_to_key(key, request->image_key(image));
    }
    append_to_key(key, token(index));
  }
  return key;
}

void Sequence::grant(const Permit& permit, const Vocabulary& vocabulary) {
  permitted_steps_ += permit.steps;
  if (mask || permit.mask) held.mask_is_sent = false;
  mask = permit.mask;
  state.masking = !mask ? Masking::kOff : allows_only_ends(*mask, vocabulary) ? Masking::kOnlyEnds : Masking::kOn;
  expected = permit.draft;
  if (status == Status::kAwaitingPermit) status = Status::kDecoding;
}

void Sequence::record(int32_t token, const float* hidden, int width, const Vocabulary& vocabulary) {
  advance(state, token, vocabulary, nullptr);
  if (feeds_back(state)) latents[length()].assign(hidden, hidden + width);
  reply.push_back(token);
  expected.erase(expected.begin(), !expected.empty() && expected[0] == token ? expected.begin() + 1 : expected.end());
}

}  // namespace swimbird
