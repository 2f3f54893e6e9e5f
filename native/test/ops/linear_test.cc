#include <algorithm>
#include <cmath>

#include "test/ops/fixture.h"

namespace swimbird::test {
namespace {

using enum Epilogue;

struct Product {
  int rows;
  int outputs;
  int columns;
  Epilogue epilogue;
  bool has_bias;
};

bool writes_f32(Epilogue epilogue) { return epilogue == kF32 || epilogue == kAddF32; }

struct LinearTest : OpTest {
  // With a `quantization`, the result passes if its error is a small share of its length.
  void check(const Product& p, const std::string& quantization = "") {
    SCOPED_TRACE(testing::Message() << p.rows << " rows, " << p.outputs << " outputs, " << p.columns
                                    << " columns, epilogue " << static_cast<int>(p.epilogue) << ", bias "
                                    << p.has_bias);
    const bool gated = p.epilogue == kSwiGlu;
    const MatrixShape shape{p.outputs * (gated ? 2 : 1), p.columns, gated, /*quantizable=*/true};
    WorkLimits limits = small_limits();
    limits.rows = p.rows;
    limits.runs = std::min(limits.runs, p.rows);
    limits.linear_inputs = static_cast<size_t>(p.rows) * p.columns;
    limits.linear_outputs = p.epilogue == kF32 ? 0 : static_cast<size_t>(p.rows) * shape.rows;
    open(limits, quantization);

    const size_t count = static_cast<size_t>(p.rows) * p.outputs;
    const auto in = bf16s(limits.linear_inputs);
    const auto weights = bf16s(static_cast<size_t>(shape.rows) * p.columns, 1.5f / std::sqrt(1.f * p.columns));
    const auto rounded_bias = bf16s(shape.rows);
    std::vector<float> bias;
    for (const Bf16 term : rounded_bias) bias.push_back(to_float(term));
    const auto residual = floats(count);
    const auto matrix = load(shape, weights);
    Array in_device(backend(), in);
    Array bias_device(backend(), bias);
    Array rounded_bias_device(backend(), rounded_bias);
    Array<float> out_f32(backend(), writes_f32(p.epilogue) ? count : 1);
    Array<Bf16> out_bf16(backend(), writes_f32(p.epilogue) ? 1 : count);
    if (p.epilogue == kAddF32) out_f32.write(residual);
    backend().run(Linear{in_device.get(), p.rows, matrix.get(), p.has_bias ? bias_device.get() : nullptr, p.epilogue,
                         writes_f32(p.epilogue) ? static_cast<void*>(out_f32.get()) : out_bf16.get(),
                         p.has_bias ? rounded_bias_device.get() : nullptr});

    const Values out = writes_f32(p.epilogue) ? widen(out_f32.read()) : widen(out_bf16.read());
    ASSERT_TRUE(std::ranges::all_of(out, [](double x) { return std::isfinite(x); })) << "an output is unwritten";
    const Values x = widen(in), w = widen(weights), b = p.has_bias ? widen(bias) : Values(), r = widen(residual);
    double squared_error = 0, squared_length = 0;
    for (const size_t row : rows_to_check(p.rows, static_cast<double>(weights.size()))) {
      const auto expected = oracle::linear(row_of(x, row, p.columns), w, b, p.epilogue, row_of(r, row, p.outputs));
      if (quantization.empty()) {
        ASSERT_TRUE(close(out, expected, row * p.outputs)) << "row " << row;
      }
      for (int i = 0; i < p.outputs; ++i) {
        squared_error += std::pow(out[row * p.outputs + i] - expected[i].value, 2);
        squared_length += std::pow(expected[i].value, 2);
      }
    }
    // Three mantissa bits leave 2.7% in a product; a gated one has two factors, one of them through silu.
    // Inputs that are rounded likewise add as much again, in squares.
    const double roundings = GetParam().fp8_inputs ? 2 : 1;
    const double most = quantization == "int4" ? 0.1 : 0.04;  // sixteen levels leave 7 to 9%
    EXPECT_LT(std::sqrt(squared_error / squared_length / roundings), gated ? 1.5 * most : most);
  }
};

TEST_P(LinearTest, AppliesEveryEpilogueAtEveryBatchSize) {
  for (const int rows : {1, 3, 8, 13, 32, 71}) {
    for (const Epilogue epilogue : {kBf16, kF32, kAddF32, kGeluTanh, kGeluErf}) {
      for (const bool has_bias : {false, true}) check({rows, 40, 72, epilogue, has_bias});
    }
    check({rows, 40, 72, kSwiGlu, false});
  }
}

TEST_P(LinearTest, TakesAwkwardShapes) {
  for (const int rows : {1, 2, 5, 17, 33, 150}) {
    const Epilogue epilogues[] = {kBf16, kAddF32, kGeluErf, kSwiGlu};
    for (const Epilogue epilogue : epilogues) {
      check({rows, 8 * between(1, 17), 8 * between(1, 40), epilogue, epilogue != kSwiGlu});
    }
  }
  check({1, 8, 8, kBf16, false});
  check({600, 24, 16, kBf16, true});
}

TEST_P(LinearTest, TakesAVocabularyOfAnySize) {
  for (const int rows : {1, 9, 70}) {
    for (const int vocabulary : {1, 31, 509}) check({rows, vocabulary, 64, kF32, false});
  }
}

TEST_P(LinearTest, SumsLongRows) {
  for (const int rows : {1, 7, 20, 66}) {
    check({rows, 24, 4304, kAddF32, true});
    check({rows, 16, 4096, kSwiGlu, false});
  }
  check({2, 16, 12288, kAddF32, false});
}

// The two GELUs differ by less than bf16 rounding, except in the negative tail.
TEST_P(LinearTest, TellsTheTwoGelusApart) {
  open();
  const MatrixShape shape{8, 8};
  const auto matrix = load(shape, std::vector(64, to_bf16(-0.375f)));
  for (const int rows : {1, 70}) {
    Array in(backend(), std::vector(rows * 8, to_bf16(1)));
    for (const auto& [epilogue, at_minus_three] : {std::pair{kGeluTanh, -0.0036374}, {kGeluErf, -0.0040497}}) {
      Array<Bf16> out(backend(), rows * 8);
      backend().run(Linear{in.get(), rows, matrix.get(), nullptr, epilogue, out.get()});
      EXPECT_TRUE(close(widen(out.read()), std::vector(rows * 8, Expected{at_minus_three, 1e-4})));
    }
  }
}

// One-hot inputs read the weights back, so no layout or packing may change a bit of any, however large or small.
TEST_P(LinearTest, KeepsEveryWeightExactly) {
  constexpr int kOutputs = 24, kColumns = 288;
  open();
  auto weights = bf16s(kOutputs * kColumns, 0.02f);
  for (int i = 0; i < 200; ++i) {
    weights[between(0, kOutputs * kColumns - 1)] = to_bf16(i % 4 ? std::ldexp(floats(1)[0], between(-60, 30)) : 0);
  }
  const auto matrix = load({kOutputs, kColumns, false, true}, weights);
  std::vector<Bf16> identity(kColumns * kColumns);
  std::vector<Expected> transposed;
  for (int column = 0; column < kColumns; ++column) {
    identity[column * kColumns + column] = to_bf16(1);
    for (int i = 0; i < kOutputs; ++i) transposed.push_back({to_float(weights[i * kColumns + column]), 0});
  }
  Array in(backend(), identity);
  for (const int rows : {8, kColumns}) {
    Array<float> out(backend(), transposed.size());
    for (int first = 0; first < kColumns; first += rows) {
      backend().run(
          Linear{in.get() + first * kColumns, rows, matrix.get(), nullptr, kF32, out.get() + first * kOutputs});
    }
    EXPECT_TRUE(close(widen(out.read()), transposed)) << rows << " rows at a time";
  }
}

TEST_P(LinearTest, RefusesAnUnknownQuantization) { EXPECT_THROW(open(small_limits(), "int3"), std::exception); }

TEST_P(LinearTest, PassesOnTheReadersError) {
  open();
  const RowReader failing = [](int, int, Bf16*) { throw std::out_of_range("cut short"); };
  EXPECT_THROW(backend().load_matrix({64, 64}, failing), std::out_of_range);
}

TEST_P(LinearTest, FullSize) {
  if (!GetParam().full_size) GTEST_SKIP();
  for (const int rows : {1, 16, 2049}) {
    check({rows, 6144, 4096, kBf16, false});
    check({rows, 4096, 12288, kAddF32, false});
  }
  for (const int rows : {8, 300}) check({rows, 12288, 4096, kSwiGlu, false});
  for (const int rows : {2, 100}) check({rows, 151936, 256, kF32, false});
  check({8160, 3456, 1152, kBf16, true});
  check({8160, 4304, 1152, kGeluTanh, true});
  check({8160, 1152, 4304, kAddF32, true});
  check({2040, 4608, 4608, kGeluErf, true});
}

SB_ON_EVERY_TARGET(LinearTest);

struct QuantizedLinearTest : LinearTest {
  void SetUp() override {
    if (format.empty()) GTEST_SKIP();
  }

  // Whole numbers up to 7, times a power of two for each row. E4M3 holds them exactly, and their sums are small
  // enough for the short accumulators of FP8 tensor cores.
  std::vector<Bf16> exact_in_fp8(int rows, int columns) {
    std::vector<Bf16> values;
    for (int row = 0; row < rows; ++row) {
      const int exponent = between(-8, -2), largest_at = between(0, columns - 1);
      for (int i = 0; i < columns; ++i)
        values.push_back(to_bf16(std::ldexp(i == largest_at ? -7.f : 1.f * between(-6, 6), exponent)));
    }
    return values;
  }

  void check_shapes(const std::string& quantization) {
    for (const int rows : {1, 6, 19, 70, 101}) {
      check({rows, 136, 256, kBf16, rows < 100}, quantization);
      check({rows, 203, 200, kF32, false}, quantization);
      check({rows, 136, 1096, kAddF32, false}, quantization);
      check({rows, 136, 128, kSwiGlu, false}, quantization);
    }
  }

  const std::string format = GetParam().quantization;
};

TEST_P(QuantizedLinearTest, StaysNear) { check_shapes(format); }

TEST_P(QuantizedLinearTest, StaysNearInInt4) {
  if (!GetParam().int4) GTEST_SKIP();
  check_shapes("int4");
}

TEST_P(QuantizedLinearTest, LosesNothingOfValuesThatFp8Holds) {
  if (format != "fp8") GTEST_SKIP();
  for (const int rows : {2, 33, 97, 130}) {
    for (const int outputs : {8, 8 * between(2, 9)}) {
      const int columns = 8 * between(1, 40);
      SCOPED_TRACE(testing::Message() << rows << " rows, " << outputs << " outputs, " << columns << " columns");
      open(small_limits(), format);
      auto in = exact_in_fp8(rows, columns);
      std::fill_n(in.begin(), columns, Bf16{});  // a row with no scale of its own
      const auto weights = exact_in_fp8(outputs, columns);
      const auto matrix = load({outputs, columns, false, true}, weights);
      Array in_device(backend(), in);
      Array<Bf16> out(backend(), rows * outputs);
      backend().run(Linear{in_device.get(), rows, matrix.get(), nullptr, kBf16, out.get()});
      const Values x = widen(in), w = widen(weights), actual = widen(out.read());
      for (int row = 0; row < rows; ++row) {
        ASSERT_TRUE(close(actual, oracle::linear(row_of(x, row, columns), w, {}, kBf16, {}), row * outputs))
            << "row " << row;
      }
    }
  }
}

// This tells FP8 inputs from the bf16 route, which takes over when cuBLASLt has no kernel.
TEST_P(QuantizedLinearTest, RoundsInputsToFp8OnlyIfAsked) {
  if (format != "fp8") GTEST_SKIP();
  constexpr int kRows = 101, kSide = 128;
  open(small_limits(), format);
  std::vector<Bf16> in(kRows * kSide, to_bf16(17)), weights(kSide * kSide);
  for (int row = 0; row < kRows; ++row) in[row * kSide] = to_bf16(448);
  for (int row = 0; row < kSide; ++row) weights[row * kSide + 1] = to_bf16(7);
  in.back() = to_bf16(NAN);
  const auto matrix = load({kSide, kSide, false, true}, weights);
  Array in_device(backend(), in);
  Array<Bf16> out(backend(), in.size());
  backend().run(Linear{in_device.get(), kRows, matrix.get(), nullptr, kBf16, out.get()});
  const Values actual = widen(out.read());
  EXPECT_TRUE(close(actual, std::vector((kRows - 1) * kSide, Expected{7 * (GetParam().fp8_inputs ? 16. : 17.), 0})));
  EXPECT_TRUE(std::isnan(actual.back()));
}

TEST_P(QuantizedLinearTest, FullSize) {
  if (!GetParam().full_size) GTEST_SKIP();
  for (const int rows : {1, 2049}) check({rows, 4096, 12288, kAddF32, false}, format);
  check({301, 12288, 4096, kSwiGlu, false}, format);
}

SB_ON_EVERY_TARGET(QuantizedLinearTest);

}  // namespace
}  // namespace swimbird::test
