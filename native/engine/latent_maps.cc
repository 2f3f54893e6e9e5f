#include "engine/latent_maps.h"

#include <cmath>
#include <numeric>

namespace swimbird {
namespace {

float inverse_root(float squares) { return squares > 0 ? 1 / std::sqrt(squares) : 0; }

// Sums in eight lanes, which the compiler can keep in vectors. Widths are multiples of eight.
float dot_with_unit(const std::vector<float>& direction, const Bf16* embedding) {
  constexpr int kLanes = 8;
  float dots[kLanes] = {}, squares[kLanes] = {};
  for (size_t i = 0; i < direction.size(); i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const float value = to_float(embedding[i + lane]);
      dots[lane] += value * direction[i + lane];
      squares[lane] += value * value;
    }
  }
  return std::reduce(dots, dots + kLanes) * inverse_root(std::reduce(squares, squares + kLanes));
}

}  // namespace

std::vector<std::vector<float>> latent_maps(const Sequence& sequence, int span_length) {
  // The mean of the cosines is one product with the mean of the unit vectors.
  auto latent = sequence.latents.rbegin();
  std::vector<float> direction(latent->second.size());
  for (int step = 0; step < span_length; ++step, ++latent) {
    const std::vector<float>& vector = latent->second;
    const float scale = inverse_root(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0f));
    for (size_t i = 0; i < vector.size(); ++i) direction[i] += vector[i] * scale / static_cast<float>(span_length);
  }

  std::vector<std::vector<float>> maps;
  for (const std::vector<Bf16>& embeddings : sequence.request->image_embeddings) {
    std::vector<float>& map = maps.emplace_back();
    for (size_t at = 0; at < embeddings.size(); at += direction.size())
      map.push_back(dot_with_unit(direction, &embeddings[at]));
  }
  return maps;
}

}  // namespace swimbird
