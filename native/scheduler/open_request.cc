#include "scheduler/open_request.h"

#include <algorithm>

namespace swimbird {
namespace {

// The positions that an image takes up.
int extent(const PromptImage& image) { return std::max(image.grid.rows, image.grid.columns) / kMergeSide; }

}  // namespace

void append_to_key(std::string& key, int32_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_to_key(std::string& key, const std::string& text) {
  append_to_key(key, static_cast<int32_t>(text.size()));
  key += text;
}

OpenRequest::OpenRequest(Request request) : Request(std::move(request)), image_embeddings(images.size()) {
  params.has_bias = !logit_bias.empty();
  int lag = 0;
  for (const PromptImage& image : images) {
    image_positions_.push_back(image.offset - lag);
    lag += image.tokens() - extent(image);
    exported_tokens.push_back(return_latent_maps ? 0 : image.tokens());
  }
}

int OpenRequest::image_before(int index) const {
  const auto after = std::ranges::upper_bound(images, index, {}, &PromptImage::offset);
  return static_cast<int>(after - images.begin()) - 1;
}

int OpenRequest::image_at(int index) const {
  const int image = image_before(index);
  return image != kNone && index < images[image].end() ? image : kNone;
}

std::array<int32_t, 3> OpenRequest::position(int index) const {
  const int before = image_before(index);
  if (before == kNone) return {index, index, index};
  const PromptImage& image = images[before];
  const int start = image_positions_[before];
  if (index >= image.end()) {
    const int text = start + extent(image) + index - image.end();
    return {text, text, text};
  }
  const int token = index - image.offset, across = image.grid.columns / kMergeSide;
  return {start, start + token / across, start + token % across};
}

std::string OpenRequest::image_key(int index) const {
  const PromptImage& image = images[index];
  std::string key;
  append_to_key(key, cache_scope);
  append_to_key(key, image.digest);
  for (const int size : {image.grid.rows, image.grid.columns, image.frames}) append_to_key(key, size);
  return key;
}

void OpenRequest::record_embeddings(int image, std::span<const Bf16> next, int width) {
  std::vector<Bf16>& embeddings = image_embeddings[image];
  embeddings.reserve(static_cast<size_t>(images[image].tokens()) * width);
  embeddings.insert(embeddings.end(), next.begin(), next.end());
}

}  // namespace swimbird
