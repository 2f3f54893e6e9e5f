// The arithmetic of each operation in plain float64, a row at a time, with the error that rounding may add.
#pragma once

#include <span>
#include <vector>

#include "backend/ops.h"

namespace swimbird::check {

using Values = std::vector<double>;
using View = std::span<const double>;

struct Expected {
  double value;
  double tolerance;
};

inline constexpr double kBf16Rounding = 0x1p-8;  // the most that rounding changes a value, relatively
inline constexpr double kF32Slack = 0x1p-19;     // for a chain of float32 steps, relative to their terms

Values widen(const std::vector<float>& values);
Values widen(const std::vector<Bf16>& values);

inline View row_of(View values, size_t row, size_t width) { return values.subspan(row * width, width); }

namespace oracle {

std::vector<Expected> rounded(std::vector<Expected> exact);

// `bias` is optional, and `residual` is used by kAddF32 alone.
std::vector<Expected> linear(View in, View weights, View bias, Epilogue epilogue, View residual);

// LayerNorm with a bias, RMSNorm without. Not rounded.
std::vector<Expected> norm(View in, View weight, View bias, double epsilon);

// One head's optional RMSNorm, then its rotary embedding. Not rounded.
std::vector<Expected> rotate(View head, View norm_weight, double epsilon, const Row& row,
                             std::span<const Frequency> frequencies);

// One head of one query. `key_error` is how far each stored key may be off, relative to the key's length.
std::vector<Expected> attend(View query, std::span<const View> keys, std::span<const View> values, double key_error);

// The logits after the mask, min_tokens, the bias and the penalties.
Values adjust(View logits, const Slot& slot, const Vocabulary& vocabulary, const uint16_t* history, const float* bias,
              const uint32_t* mask);

// The odds of each token after the temperature and the filters.
Values distribution(View adjusted, const SamplingParams& params);

int32_t draw(View adjusted, const Slot& slot);

Values log_softmax(View logits);

}  // namespace oracle
}  // namespace swimbird::check
