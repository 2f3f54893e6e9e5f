#include "scheduler/sequence.h"

#include <algorithm>

#include "backend/batch.h"

namespace swimbird {
namespace {

// The positions that an image takes up.
int extent(const PromptImage& image) { return std::max(image.grid.rows, image.grid.columns) / kMergeSide; }

// Keys are compared whole, so they need only be unambiguous: numbers have a fixed size, and strings give theirs.
void append(std::string& key, int32_t number) { key.append(reinterpret_cast<const char*>(&number), sizeof number); }

void append(std::string& key, const std::string& text) {
  append(key, static_cast<int32_t>(text.size()));
  key += text;
}

}  // namespace

Sequence::Sequence(Request from, const Vocabulary& vocabulary) : request(std::move(from)), tokens(request.prompt) {
  state.params = request.params;
  state.guide_state = request.guide_state;
  state.token = tokens.back();
  if (state.token == vocabulary.latent_start) state.span_length = 0;
  int lag = 0;
  for (const PromptImage& image : request.images) {
    image_positions_.push_back(image.offset - lag);
    lag += image.tokens() - extent(image);
    exported_tokens.push_back(request.return_latent_maps ? 0 : image.tokens());
  }
  image_embeddings.resize(request.images.size());
}

int Sequence::image_before(int index) const {
  const auto after = std::ranges::upper_bound(request.images, index, {}, &PromptImage::offset);
  return static_cast<int>(after - request.images.begin()) - 1;
}

int Sequence::image_at(int index) const {
  const int image = image_before(index);
  return image != kNone && index < request.images[image].end() ? image : kNone;
}

std::array<int32_t, 3> Sequence::position(int index) const {
  const int before = image_before(index);
  if (before == kNone) return {index, index, index};
  const PromptImage& image = request.images[before];
  const int start = image_positions_[before];
  if (index >= image.end()) {
    const int text = start + extent(image) + index - image.end();
    return {text, text, text};
  }
  const int token = index - image.offset, across = image.grid.columns / kMergeSide;
  return {start, start + token / across, start + token % across};
}

std::string Sequence::image_key(int image) const {
  std::string key;
  append(key, request.cache_scope);
  append(key, request.images[image].digest);
  append(key, request.images[image].grid.rows);
  append(key, request.images[image].grid.columns);
  return key;
}

std::string Sequence::page_key(int page) const {
  std::string key;
  if (page == 0) append(key, request.cache_scope);
  for (int index = page * kPageTokens; index < (page + 1) * kPageTokens; ++index) {
    // An image is named where it starts. The chain carries that to its later pages.
    const int image = image_at(index);
    if (image != kNone && request.images[image].offset == index) {
      append(key, kNone);
      append(key, image_key(image));
    }
    append(key, tokens[index]);
  }
  return key;
}

void Sequence::record(int32_t token, const float* hidden, int width, const Vocabulary& vocabulary) {
  advance(state, token, vocabulary, nullptr);
  if (feeds_back(state)) latents[length()].assign(hidden, hidden + width);
  tokens.push_back(token);
}

void Sequence::record_embeddings(int image, std::span<const Bf16> next, int width) {
  std::vector<Bf16>& embeddings = image_embeddings[image];
  embeddings.reserve(static_cast<size_t>(request.images[image].tokens()) * width);
  embeddings.insert(embeddings.end(), next.begin(), next.end());
}

}  // namespace swimbird
