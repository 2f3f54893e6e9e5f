#include "check/oracle.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace swimbird::check {

Values widen(const std::vector<float>& values) { return {values.begin(), values.end()}; }

Values widen(const std::vector<Bf16>& values) {
  Values wide(values.size());
  std::ranges::transform(values, wide.begin(), to_float);
  return wide;
}

namespace oracle {
namespace {

Expected dot(View a, View b) {
  double sum = 0;
  double magnitude = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double term = a[i] * b[i];
    sum += term;
    magnitude += std::abs(term);
  }
  return {sum, magnitude * kF32Slack};
}

double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}
double gelu_erf(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }
double silu(double x) { return x / (1 + std::exp(-x)); }

// A back end may round a product to bf16 before its activation, as the reference implementation does.
Expected rounded(Expected exact) {
  return {exact.value, exact.tolerance + (std::abs(exact.value) + exact.tolerance) * kBf16Rounding};
}

Expected activate(double (*function)(double), Expected product) {
  const auto [x, error] = rounded(product);
  const double y = function(x);
  const double moved = std::max(std::abs(function(x + error) - y), std::abs(function(x - error) - y));
  return {y, moved + (1 + std::abs(x)) * 2e-5};
}

Expected multiply(Expected a, Expected b) {
  return {a.value * b.value, a.tolerance * (std::abs(b.value) + b.tolerance) + b.tolerance * std::abs(a.value)};
}

}  // namespace

std::vector<Expected> rounded(std::vector<Expected> exact) {
  for (Expected& value : exact) value = rounded(value);
  return exact;
}

std::vector<Expected> linear(View in, View weights, View bias, Epilogue epilogue, View residual) {
  const auto add = [](Expected sum, double term) {
    return Expected{sum.value + term, sum.tolerance + std::abs(term) * kF32Slack};
  };
  const auto product = [&](size_t i) {
    return add(dot(in, row_of(weights, i, in.size())), bias.empty() ? 0 : bias[i]);
  };
  std::vector<Expected> out(weights.size() / in.size() / (epilogue == Epilogue::kSwiGlu ? 2 : 1));
  for (size_t i = 0; i < out.size(); ++i) {
    switch (epilogue) {
      case Epilogue::kBf16: out[i] = rounded(product(i)); break;
      case Epilogue::kF32: out[i] = product(i); break;
      case Epilogue::kAddF32: out[i] = add(product(i), residual[i]); break;
      case Epilogue::kGeluTanh: out[i] = rounded(activate(gelu_tanh, product(i))); break;
      case Epilogue::kGeluErf: out[i] = rounded(activate(gelu_erf, product(i))); break;
      case Epilogue::kSwiGlu:
        out[i] = rounded(multiply(activate(silu, product(i)), rounded(product(out.size() + i))));
        break;
    }
  }
  return out;
}

std::vector<Expected> norm(View in, View weight, View bias, double epsilon) {
  const auto width = static_cast<double>(in.size());
  const double mean = bias.empty() ? 0 : std::accumulate(in.begin(), in.end(), 0.0) / width;
  double squares = 0;
  for (const double x : in) squares += (x - mean) * (x - mean);
  const double scale = 1 / std::sqrt(squares / width + epsilon);
  std::vector<Expected> out(in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    const double shift = bias.empty() ? 0 : bias[i];
    const double terms = ((std::abs(in[i]) + std::abs(mean)) * scale + 1) * std::abs(weight[i]) + std::abs(shift);
    out[i] = {(in[i] - mean) * scale * weight[i] + shift, terms * kF32Slack};
  }
  return out;
}

std::vector<Expected> rotate(View head, View norm_weight, double epsilon, const Row& row,
                             std::span<const Frequency> frequencies) {
  Values x(head.begin(), head.end());
  if (!norm_weight.empty()) std::ranges::transform(norm(head, norm_weight, {}, epsilon), x.begin(), &Expected::value);
  const size_t half = x.size() / 2;
  std::vector<Expected> out(x.size());
  for (size_t i = 0; i < half; ++i) {
    // The model defines the angle as a float32 product.
    const double angle = static_cast<float>(row.position[frequencies[i].axis]) * frequencies[i].radians;
    const double tolerance = std::hypot(x[i], x[half + i]) * (4 * kF32Slack + angle * 0x1p-23);
    out[i] = {x[i] * std::cos(angle) - x[half + i] * std::sin(angle), tolerance};
    out[half + i] = {x[half + i] * std::cos(angle) + x[i] * std::sin(angle), tolerance};
  }
  return out;
}

std::vector<Expected> attend(View query, std::span<const View> keys, std::span<const View> values, double key_error) {
  const auto size = static_cast<double>(query.size());
  Values scores(keys.size());
  double score_error = 0;
  for (size_t j = 0; j < keys.size(); ++j) {
    scores[j] = dot(query, keys[j]).value / std::sqrt(size);
    if (key_error == 0) continue;
    // Independent errors in a key's elements add up like a random walk.
    const double lengths = std::sqrt(dot(query, query).value * dot(keys[j], keys[j]).value);
    score_error = std::max(score_error, key_error * lengths / size);
  }
  const Values log_odds = log_softmax(scores);
  std::vector<Expected> out(query.size());
  for (size_t j = 0; j < keys.size(); ++j) {
    const double odds = std::exp(log_odds[j]);
    const double slack = kBf16Rounding + 2 * score_error;  // the odds may be rounded to bf16
    for (size_t i = 0; i < out.size(); ++i) {
      out[i].value += odds * values[j][i];
      out[i].tolerance += odds * std::abs(values[j][i]) * slack;
    }
  }
  return rounded(out);
}

Values adjust(View logits, const Slot& slot, const Vocabulary& vocabulary, const uint16_t* history, const float* bias,
              const uint32_t* mask) {
  const SamplingParams& params = slot.params;
  Values out(logits.begin(), logits.end());
  for (size_t token = 0; token < out.size(); ++token) {
    double& x = out[token];
    if (params.has_bias) x += bias[token];
    if (has_penalties(params)) {
      const int count = history[token] & kCountMask;
      if (history[token] != 0) x *= x > 0 ? 1.0 / params.repetition_penalty : params.repetition_penalty;
      x -= (count > 0 ? params.presence_penalty : 0.0) + count * double{params.frequency_penalty};
    }
    if (slot.masking != Masking::kOff && !(mask[token / 32] & 1u << token % 32)) x = -INFINITY;
  }
  if (slot.generated < params.min_tokens && slot.masking != Masking::kOnlyEnds) {
    for (int i = 0; i < vocabulary.eos_count; ++i) out[vocabulary.eos[i]] = -INFINITY;
  }
  return out;
}

Values distribution(View adjusted, const SamplingParams& params) {
  const double best = std::ranges::max(adjusted);
  Values odds(adjusted.size());
  std::ranges::transform(adjusted, odds.begin(), [&](double x) { return std::exp((x - best) / params.temperature); });
  Values sorted = odds;
  std::ranges::sort(sorted, std::greater());
  const auto drop_below = [&](double least) { std::erase_if(sorted, [&](double x) { return x < least; }); };
  drop_below(params.min_p);
  if (params.top_k > 0 && std::ssize(sorted) > params.top_k) drop_below(sorted[params.top_k - 1]);
  if (params.top_p < 1) {
    const double wanted = params.top_p * std::accumulate(sorted.begin(), sorted.end(), 0.0);
    size_t last = 0;
    for (double mass = sorted[0]; mass < wanted; mass += sorted[last]) ++last;
    drop_below(sorted[last]);
  }
  const double total = std::accumulate(sorted.begin(), sorted.end(), 0.0);
  for (double& x : odds) x = x < sorted.back() ? 0 : x / total;
  return odds;
}

int32_t draw(View adjusted, const Slot& slot) {
  Values scores(adjusted.begin(), adjusted.end());
  if (slot.params.temperature > 0) {
    const Values odds = distribution(adjusted, slot.params);
    for (int32_t token = 0; token < std::ssize(odds); ++token) {
      scores[token] = odds[token] > 0 ? std::log(odds[token]) + gumbel_noise(slot, token) : -INFINITY;
    }
  }
  return static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
}

Values log_softmax(View logits) {
  const double best = std::ranges::max(logits);
  double total = 0;
  for (const double x : logits) total += std::exp(x - best);
  const double shift = best + std::log(total);
  Values out(logits.size());
  std::ranges::transform(logits, out.begin(), [&](double x) { return x - shift; });
  return out;
}

}  // namespace oracle
}  // namespace swimbird::check
