// A norm with the products on either side, which a back end may fuse.
#include <algorithm>
#include <cmath>
#include <set>

#include "test/ops/fixture.h"

namespace swimbird::test {
namespace {

using enum Epilogue;

struct Chain {
  int rows;
  int columns;  // of the addition
  int width;
  int outputs;
  bool gated = false;
  bool adds = true;
  bool has_biases = false;  // which makes it a LayerNorm
  bool keeps_f32 = false;
};

double relative_error(View actual, View expected) {
  double squared_error = 0, squared_length = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    squared_error += std::pow(actual[i] - expected[i], 2);
    squared_length += std::pow(expected[i], 2);
  }
  return std::sqrt(squared_error / squared_length);
}

struct NormedLinearTest : OpTest {
  // The reference is the back end's own three operations in turn, which the other suites compare with the oracle.
  void check(const Chain& c, const std::string& quantization = "") {
    SCOPED_TRACE(testing::Message() << c.rows << " rows, " << c.columns << " to " << c.width << " to " << c.outputs
                                    << ", gated " << c.gated << ", " << quantization);
    const size_t rows = c.rows;
    const MatrixShape before{c.width, c.columns, false, true},
        after{c.outputs * (c.gated ? 2 : 1), c.width, c.gated, true};
    WorkLimits limits = small_limits();
    limits.linear_inputs = rows * std::max(c.columns, c.width);
    limits.linear_outputs = rows * std::max(c.width, after.rows);
    open(limits, quantization);

    // Rows differ in size, and in the smallest the epsilon counts.
    constexpr float kEpsilon = 1e-3f;
    std::vector<Bf16> in;
    std::vector<float> start;
    for (int row = 0; row < c.rows; ++row) {
      const float size = std::ldexp(1.f, between(-6, 6));
      std::ranges::copy(bf16s(c.columns, size), std::back_inserter(in));
      std::ranges::copy(floats(c.width, size), std::back_inserter(start));
    }
    const auto matrix = [&](MatrixShape shape) {
      return load(shape, bf16s(static_cast<size_t>(shape.rows) * shape.columns, 1 / std::sqrt(1.f * shape.columns)));
    };
    const auto first = matrix(before), second = matrix(after);
    Array weight(backend(), floats(c.width, 0.5f, 1)), biases(backend(), floats(std::max(c.width, after.rows)));
    const float* bias = c.has_biases ? biases.get() : nullptr;

    struct Result {
      std::vector<float> residual, normalized;
      Values out;
    };
    const auto run = [&](bool together) {
      // As in the decoder, the norm writes over the addition's input.
      in.resize(limits.linear_inputs);
      Array narrow(backend(), in);
      Array residual(backend(), start);
      Array<float> normalized(backend(), start.size());
      Array<Bf16> out(backend(), rows * c.outputs);
      NormedLinear op{
          Linear{narrow.get(), c.rows, first.get(), bias, kAddF32, residual.get()},
          {residual.get(), c.rows, c.width, weight.get(), bias, kEpsilon, narrow.get(),
           c.keeps_f32 ? normalized.get() : nullptr},
          {narrow.get(), c.rows, second.get(), c.gated ? nullptr : biases.get(), c.gated ? kSwiGlu : kBf16, out.get()}};
      if (!c.adds) op.addition.reset();
      if (together) {
        backend().run_together(op);
      } else {
        if (c.adds) backend().run(*op.addition);
        backend().run(op.norm);
        backend().run(op.product);
      }
      return Result{residual.read(), normalized.read(), widen(out.read())};
    };
    const Result fused = run(true), apart = run(false);
    EXPECT_TRUE(same_bits(fused.residual, apart.residual));
    EXPECT_TRUE(same_bits(fused.normalized, apart.normalized));
    // Both round the product's input and its output, each in their own way. A gated product has two factors.
    for (size_t row = 0; row < rows; ++row) {
      ASSERT_LT(relative_error(row_of(fused.out, row, c.outputs), row_of(apart.out, row, c.outputs)),
                (c.gated ? 4 : 2) * kBf16Rounding)
          << "row " << row;
    }
  }
};

TEST_P(NormedLinearTest, EqualsItsThreeOperations) {
  for (const std::string& quantization : std::set<std::string>{"", GetParam().quantization}) {
    for (const int rows : {1, 3, 8, 9, 16, 17, 32, 33}) {
      check({rows, 8 * between(1, 20), 8 * between(1, 20), 8 * between(8, 12), rows % 2 == 1}, quantization);
    }
  }
}

TEST_P(NormedLinearTest, SumsAWideRow) { check({2, 8, 6152, 64}); }

TEST_P(NormedLinearTest, TakesEveryKindOfNorm) {
  check({.rows = 2, .columns = 40, .width = 72, .outputs = 64, .adds = false});
  check({.rows = 2, .columns = 40, .width = 72, .outputs = 64, .has_biases = true});
  check({.rows = 2, .columns = 40, .width = 72, .outputs = 64, .keeps_f32 = true});
}

TEST_P(NormedLinearTest, FullSize) {
  if (!GetParam().full_size) GTEST_SKIP();
  check({1, 4096, 4096, 12288, true});
  check({16, 12288, 4096, 6144});
}

SB_ON_EVERY_TARGET(NormedLinearTest);

}  // namespace
}  // namespace swimbird::test
