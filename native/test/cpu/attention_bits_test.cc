#include "backend/cpu/kernels.h"
#include "test/ops/fixture.h"

namespace swimbird::test {
namespace {

using AttentionBitsTest = OpTest;

// Decoding shares a sequence's spans among threads, and prefilling takes them in turn.
TEST_P(AttentionBitsTest, DecodingAndPrefillingAgreeAcrossSpans) {
  constexpr HeadShape kShape{3, 1, 24};
  constexpr int kRows = 6, kWidth = kShape.heads * kShape.size;
  for (const int length : {cpu::kSpanKeys + 3, 2 * cpu::kSpanKeys + 300}) {
    WorkLimits limits = small_limits();
    limits.decoder_heads = kShape;
    limits.max_kv_length = length;
    limits.rows = kRows;
    limits.linear_inputs = 0;
    open(limits);
    const int pages = ceil_div(length, kPageTokens);
    auto stored = bf16s(pages * backend().kv_page_bytes(kShape) / sizeof(Bf16));
    const auto queries = bf16s(kRows * kWidth, 3);
    const auto attend = [&](const std::vector<swimbird::Run>& runs) {
      std::vector<Bf16> out(queries.size());
      backend().run(Attention{queries.data(),
                              {stored.data(), pages, kShape},
                              runs.data(),
                              static_cast<int>(runs.size()),
                              0,
                              kRows,
                              runs[0].rows,
                              nullptr,
                              true,
                              out.data()});
      return out;
    };
    std::vector<swimbird::Run> single_rows;
    for (int row = 0; row < kRows; ++row) single_rows.push_back({row, 1, length - kRows + row + 1, 0});
    ASSERT_LE(kRows, cpu::most_split_runs(kShape, 3));
    EXPECT_TRUE(same_bits(attend(single_rows), attend({{0, kRows, length, 0}}))) << length << " entries";
  }
}

SB_ON_EVERY_TARGET(AttentionBitsTest);

}  // namespace
}  // namespace swimbird::test
