#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backend/cpu/panel_matrix.h"
#include "test/ops/fixture.h"

namespace swimbird::test {
namespace {

const BackendOptions kPlain{.pack_weights = false}, kPacked{.pack_weights = true}, kInt8{.quantization = "int8"},
    kInt4{.quantization = "int4"};

// A matrix in one format, on a back end of its own.
class Loaded {
 public:
  Loaded(const Target& target, BackendOptions options, WorkLimits limits, int columns, const std::vector<Bf16>& weights,
         size_t host_bytes = size_t{1} << 30) {
    options.threads = 3;
    options.host_bytes = host_bytes;
    backend_ = target.make(options);
    backend_->reserve_workspace(limits);
    const MatrixShape shape{
        .rows = static_cast<int>(weights.size()) / columns, .columns = columns, .quantizable = true};
    matrix_ = backend_->load_matrix(
        shape, [&](int first, int count, Bf16* out) { std::copy_n(&weights[first * columns], count * columns, out); });
  }

  size_t bytes() const { return cpu::PanelMatrix::bytes(matrix_->shape, panels().format); }

  bool has_fallback() const { return panels().format.fallback != nullptr; }

  std::vector<float> times(const std::vector<Bf16>& in) const {
    const int rows = static_cast<int>(in.size()) / matrix_->shape.columns;
    std::vector<float> out(rows * matrix_->shape.rows);
    backend_->run(Linear{in.data(), rows, matrix_.get(), nullptr, Epilogue::kF32, out.data()});
    return out;
  }

  std::vector<float> rows() const {
    const MatrixShape shape = matrix_->shape;
    std::vector<float> all(shape.rows * shape.columns);
    for (int row = 0; row < shape.rows; ++row) panels().read_row(row, &all[row * shape.columns]);
    return all;
  }

 private:
  const cpu::PanelMatrix& panels() const { return cpu::PanelMatrix::from(matrix_.get()); }

  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Matrix> matrix_;
};

struct WeightFormatsTest : OpTest {
  Loaded in_format(const BackendOptions& options, int columns, const std::vector<Bf16>& weights) {
    return {GetParam(), options, small_limits(), columns, weights};
  }
};

TEST_P(WeightFormatsTest, PackedProductsHaveTheBitsOfPlainOnes) {
  for (const int rows : {1, 2, 3, 4, 5, 8, 9, 50}) {
    const int outputs = between(100, 140), columns = 8 * between(60, 140);
    auto weights = bf16s(outputs * columns, 0.02f);
    const auto anywhere = [&]() -> Bf16& { return weights[between(0, outputs * columns - 1)]; };
    // Escapes: zeros of both signs, a subnormal, several in a slab, and the first and last of a block.
    for (const uint16_t bits : {0x0000, 0x8000, 0x0001, 0x8123}) anywhere().bits = bits;
    for (int i = 0; i < 8; ++i) anywhere() = to_bf16(std::ldexp(floats(1)[0], between(-40, -18)));
    for (const int at : {0, 1, 7, 8, 17 * columns + 3, 511 % columns, 512 % columns, outputs * columns - 1}) {
      weights[at] = to_bf16(1e-9f);
    }
    // Rows need not be alike, and one of zeros has no escapes.
    for (int k = 0; k < columns; ++k) {
      weights[20 * columns + k] = {};
      weights[21 * columns + k] = to_bf16(to_float(weights[21 * columns + k]) * 1e20f);
      weights[22 * columns + k] = to_bf16(to_float(weights[22 * columns + k]) * 1e-20f);
    }
    const Loaded plain = in_format(kPlain, columns, weights), packed = in_format(kPacked, columns, weights);
    ASSERT_LT(packed.bytes(), plain.bytes() * 0.77);
    const auto in = bf16s(rows * columns);
    EXPECT_TRUE(same_bits(packed.times(in), plain.times(in))) << rows << " rows";
    EXPECT_TRUE(same_bits(packed.rows(), plain.rows()));
  }
}

TEST_P(WeightFormatsTest, PackingKeepsTheWeightsAtBothEndsOfItsReach) {
  constexpr int kColumns = 512;
  std::vector<Bf16> weights(8 * kColumns, {0x3c00});
  for (int i = 0; i < 6; ++i) weights[i * kColumns + 9].bits = (0x3c00 - 0x800 + i / 2) | i % 2 << 15;
  const Loaded packed = in_format(kPacked, kColumns, weights), plain = in_format(kPlain, kColumns, weights);
  ASSERT_LT(packed.bytes(), plain.bytes());
  EXPECT_TRUE(same_bits(packed.rows(), plain.rows()));
}

TEST_P(WeightFormatsTest, APrunedMatrixStaysPlainIfItFits) {
  constexpr int kColumns = 64;
  auto weights = bf16s(300 * kColumns);
  for (size_t i = 0; i < weights.size(); i += 2) weights[i] = {};
  const Loaded plain = in_format(kPlain, kColumns, weights), packed = in_format(kPacked, kColumns, weights);
  EXPECT_EQ(packed.bytes(), plain.bytes());
  EXPECT_TRUE(same_bits(packed.rows(), plain.rows()));
  EXPECT_THROW(Loaded(GetParam(), kPacked, small_limits(), kColumns, weights, plain.bytes() - 1), std::runtime_error);
}

TEST_P(WeightFormatsTest, PacksOnlyLargeMatricesUnlessAsked) {
  const auto bytes = [&](const BackendOptions& options, int side) {
    return GetParam().make(options)->matrix_bytes({.rows = side, .columns = side, .quantizable = true});
  };
  EXPECT_EQ(bytes({}, 256), bytes(kPlain, 256));
  EXPECT_EQ(bytes({}, 4096), bytes(GetParam().name.starts_with("avx") ? kPacked : kPlain, 4096));
  EXPECT_THROW(bytes({.quantization = "int8", .pack_weights = true}, 256), std::invalid_argument);
}

// Rounding such a block without the rotation would lose the ordinary values: their error would be 0.68 of them.
TEST_P(WeightFormatsTest, AnInt8OutlierLeavesItsNeighboursReadable) {
  constexpr int kColumns = 712;
  auto weights = bf16s(40 * kColumns);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i % kColumns % 128 == 5) weights[i] = to_bf16(300);
  }
  const Loaded matrix = in_format(kInt8, kColumns, weights);
  const std::vector<float> values = matrix.rows();
  double squares = 0;
  for (size_t i = 0; i < weights.size(); ++i) squares += std::pow(values[i] - to_float(weights[i]), 2);
  EXPECT_LT(std::sqrt(squares / static_cast<double>(weights.size())), 0.08);

  // On AVX2 this is the fallback's product.
  const auto in = bf16s(7 * kColumns);
  const std::vector<float> exact = in_format(kPlain, kColumns, weights).times(in), products = matrix.times(in);
  const double deviation = 300 * std::sqrt(6.0);
  for (size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(products[i], exact[i], 0.06 * deviation);
}

// A row's last block is as short as can hold it.
TEST_P(WeightFormatsTest, Int8TakesEveryLengthOfLastBlock) {
  for (const int columns : {8, 128, 136, 256, 264, 384, 512, 520, 648, 776, 1024}) {
    const auto weights = bf16s(40 * columns), in = bf16s(13 * columns);
    const Loaded matrix = in_format(kInt8, columns, weights), plain = in_format(kPlain, columns, weights);
    const auto error = [](const std::vector<float>& actual, const std::vector<float>& exact) {
      double misses = 0, squares = 0;
      for (size_t i = 0; i < exact.size(); ++i) {
        misses += std::pow(actual[i] - exact[i], 2);
        squares += std::pow(exact[i], 2);
      }
      return std::sqrt(misses / squares);
    };
    EXPECT_LT(error(matrix.rows(), plain.rows()), 0.012) << columns;
    EXPECT_LT(error(matrix.times(in), plain.times(in)), 0.018) << columns;
  }
}

// A row times itself gives the largest integer sums there can be, and one that wrapped would be off by its whole size.
// The rotation turns a few values into a block of equal ones, and half a row of signs into two large ones.
TEST_P(WeightFormatsTest, Int8SumsNeverOverflow) {
  constexpr int kColumns = 128, kSpiky = 18;
  // So many ordinary rows that the rest do not send the matrix to a format's fallback.
  std::vector<Bf16> weights = bf16s(1100 * kSpiky * kColumns);
  for (int row = 0; row < kSpiky; ++row) {
    const int zeroed = row < 7 ? 1 << row : row < 10 ? kColumns - 1 : between(0, kColumns - 1);
    const int signs = between(0, kColumns - 1);
    const float size = std::ldexp(row > 7 && row % 2 ? -1.f : 1.f, between(-40, 40));
    for (int k = 0; k < kColumns; ++k) {
      weights[row * kColumns + k] = to_bf16(k & zeroed ? 0 : std::popcount<unsigned>(k & signs) % 2 ? -size : size);
    }
  }
  const Loaded matrix = in_format(kInt8, kColumns, weights);
  ASSERT_TRUE(matrix.has_fallback() || GetParam().name != "avx2");
  const std::vector in(weights.begin(), weights.begin() + (kSpiky + 4) * kColumns);
  const std::vector<float> products = matrix.times(in);
  const Values values = widen(in);
  const auto dot = [&](int a, int b) {
    return std::inner_product(&values[a * kColumns], &values[a * kColumns] + kColumns, &values[b * kColumns], 0.0);
  };
  for (int a = 0; a < kSpiky + 4; ++a) {
    for (int b = 0; b < kSpiky + 4; ++b) {
      ASSERT_NEAR(products[a * (weights.size() / kColumns) + b], dot(a, b), 0.04 * std::sqrt(dot(a, a) * dot(b, b)))
          << a << " by " << b;
    }
  }
}

// Speculation checks drafts in one batch, and relies on this.
TEST_P(WeightFormatsTest, ARowHasTheSameBitsInAnyBatch) {
  for (const BackendOptions& options : {kPlain, kPacked, kInt8, kInt4}) {
    const int outputs = between(33, 70), columns = 8 * between(65, 90);
    const Loaded matrix = in_format(options, columns, bf16s(outputs * columns));
    const auto in = bf16s(50 * columns);
    const std::vector<float> all = matrix.times(in);
    for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16}) {
      const int first = between(0, 50 - rows);
      EXPECT_TRUE(same_bits(matrix.times({in.begin() + first * columns, in.begin() + (first + rows) * columns}),
                            std::vector(all.begin() + first * outputs, all.begin() + (first + rows) * outputs)))
          << rows << " rows in " << matrix.bytes() << " bytes";
    }
  }
}

TEST_P(WeightFormatsTest, DelicateMatricesKeepEightBitsInInt4AndInDrafts) {
  const auto bits = [&](const BackendOptions& options, MatrixShape shape) {
    shape.rows = shape.columns = 1024;
    shape.quantizable = true;
    return static_cast<double>(GetParam().make(options)->matrix_bytes(shape)) * 8 / 1024 / 1024;
  };
  const double int8 = GetParam().name.starts_with("avx512") ? 8.0625 : 8.25;
  EXPECT_EQ(bits(kInt4, {}), 4.5);
  EXPECT_EQ(bits(kInt4, {.delicate = true}), int8);
  for (const auto& options : {kPlain, kPacked, kInt8}) {
    EXPECT_EQ(bits(options, {.draft = true}), 4.5);
    EXPECT_EQ(bits(options, {.delicate = true, .draft = true}), int8);
  }
}

// The rival has as many bits: each 32 weights share a scale that gives the largest the top of 16 levels.
TEST_P(WeightFormatsTest, Int4IsCloserThanPlainBlocksOf32) {
  constexpr int kColumns = 1024;
  for (const float tails : {0.f, 0.3f, 0.6f}) {
    auto weights = bf16s(40 * kColumns);
    const auto sizes = floats(weights.size());
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = to_bf16(to_float(weights[i]) * std::exp(tails * sizes[i]));
    const std::vector<float> ours = in_format(kInt4, kColumns, weights).rows();
    const Values exact = widen(weights);
    double our_squares = 0, rival_squares = 0;
    for (size_t first = 0; first < exact.size(); first += 32) {
      const double step = std::ranges::max(std::span(exact).subspan(first, 32), {}, [](double x) { return x * x; }) / 8;
      for (size_t i = first; i < first + 32; ++i) {
        our_squares += std::pow(ours[i] - exact[i], 2);
        rival_squares += std::pow(std::max(std::round(exact[i] / step), -7.0) * step - exact[i], 2);
      }
    }
    EXPECT_LT(our_squares, 0.8 * rival_squares) << tails;
  }
}

// Inputs that 8 bits hold exactly leave only the rounding of float sums, so a wrong level, factor or carry shows.
TEST_P(WeightFormatsTest, Int4MultipliesTheWeightsThatItHolds) {
  constexpr int kOutputs = 48, kColumns = 648, kRows = 14;
  auto weights = bf16s(kOutputs * kColumns);
  for (int k = 0; k < kColumns; ++k) {
    weights[k] = {};
    weights[kColumns + k] = to_bf16(3);  // with equal inputs, these two give the largest sums
    weights[2 * kColumns + k] = to_bf16(-3);
    weights[3 * kColumns + k] = to_bf16(k % 128 == 9 ? 100 : 1e-3f);
    weights[4 * kColumns + k] = to_bf16(floats(1)[0] * 1e25f);
    weights[5 * kColumns + k] = to_bf16(floats(1)[0] * 1e-25f);
  }
  std::vector<Bf16> in(kRows * kColumns);
  for (int i = 0; i < kRows * kColumns; ++i) {
    const int row = i / kColumns;
    in[i] = to_bf16(row == 1 ? -127.f : row == 0 || i % kColumns % 128 == 0 ? 127.f : 1.f * between(-127, 127));
  }
  const Loaded matrix = in_format(kInt4, kColumns, weights);
  const std::vector<float> held = matrix.rows(), products = matrix.times(in);
  for (int k = 0; k < 3 * kColumns; ++k) ASSERT_NEAR(held[k], to_float(weights[k]), 1e-3);
  for (int i = 0; i < kRows * kOutputs; ++i) {
    double sum = 0, size = 0;
    for (int k = 0; k < kColumns; ++k) {
      const double term = 1.0 * to_float(in[i / kOutputs * kColumns + k]) * held[i % kOutputs * kColumns + k];
      sum += term;
      size += std::abs(term);
    }
    ASSERT_NEAR(products[i], sum, 1e-6 * size) << "row " << i / kOutputs << ", output " << i % kOutputs;
  }
  in[5] = to_bf16(NAN);
  EXPECT_TRUE(std::isnan(matrix.times(in)[7]));
}

SB_ON_EVERY_TARGET(WeightFormatsTest);

}  // namespace
}  // namespace swimbird::test
