// What the check runs. A case is written once, and runs on the reference and then on the device.
#pragma once

#include "check/bench.h"
#include "model/config.h"

namespace swimbird::check {

struct Setting {
  const ModelConfig& config;
  bool coarse;              // the factors of products must be coarse_noise, which the weight format then holds exactly
  double format_tolerance;  // what a weight format that cannot be exact adds
  bool compresses_encoder;
  size_t most_weights;  // a larger matrix loses rows
};

struct Case {
  std::string operation;
  std::function<Answers(Bench&)> run;
};

inline constexpr int kMostRows = 523;
inline constexpr int kMostRuns = 67;
inline constexpr int kLongestContext = 1100;
inline constexpr int kFewestTokens = 64;  // a smaller vocabulary has no room for the sampling cases
inline constexpr float kEpsilon = 1e-6f;

WorkLimits work_limits(const ModelConfig& config);

// In this order, each family relies only on those before it, so the first fault names the operation to blame.
std::vector<Case> row_cases(const Setting& setting);
std::vector<Case> product_cases(const Setting& setting);
std::vector<Case> attention_cases(const Setting& setting);
std::vector<Case> sampling_cases(const Setting& setting);

// With a deviation that keeps a product of unit inputs at about 1.
std::vector<float> random_weights(Bench& bench, const Setting& setting, int rows, int columns);

}  // namespace swimbird::check
