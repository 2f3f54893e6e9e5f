// What the CUDA back end does beyond the operations: refusing machines and options, and compressing weights.
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <random>

#include "backend/cuda/compress.h"
#include "backend/cuda/cuda_backend.h"

namespace swimbird::cuda {
namespace {

struct CudaBackend : testing::Test {
  cuda_host::Machine& machine = cuda_host::machine();
  ~CudaBackend() override { machine = {}; }

  static testing::AssertionResult fails_with(const std::string& part, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      if (std::string(error.what()).find(part) != std::string::npos) return testing::AssertionSuccess();
      return testing::AssertionFailure() << "it said: " << error.what();
    }
    return testing::AssertionFailure() << "it succeeded";
  }

  static testing::AssertionResult refuses(const std::string& part, const BackendOptions& options = {}) {
    return fails_with(part, [&] { make_cuda_backend(options); });
  }
};

TEST_F(CudaBackend, SaysWhyAMachineWillNotDo) {
  machine = {.driver_version = 0};
  EXPECT_TRUE(refuses("No NVIDIA driver"));
  machine = {.driver_version = 12040};
  EXPECT_TRUE(refuses("supports CUDA 12.4, and this build needs CUDA 13.0"));
  for (const cudaError_t error : {cudaErrorSystemDriverMismatch, cudaErrorCompatNotSupportedOnDevice}) {
    machine = {.start_error = error};
    EXPECT_TRUE(refuses("(error " + std::to_string(error) + "), and this build needs CUDA 13.0 or later. Update the"));
  }
  machine = {.devices = 0};
  EXPECT_TRUE(refuses("No NVIDIA GPU"));
  machine = {.properties = {"Tesla T4", 7, 5, 40}};
  EXPECT_TRUE(refuses("Tesla T4 has compute capability 7.5, and 8.0"));
}

TEST_F(CudaBackend, RefusesOptionsThatItLacks) {
  EXPECT_TRUE(refuses("no int8 quantization", {.quantization = "int8"}));
  EXPECT_TRUE(refuses("not both", {.quantization = "fp8", .pack_weights = true}));
  EXPECT_TRUE(refuses("Unknown CUDA tuning \"fast\"", {.tuning = "overlap, fast"}));
  EXPECT_TRUE(refuses("whole number", {.tuning = "small-rows=8x"}));
  EXPECT_TRUE(refuses("needs --quantization fp8", {.tuning = "fp8-inputs"}));
  machine.properties = {"L40S", 8, 9, 142};
  EXPECT_NO_THROW(make_cuda_backend({.quantization = "fp8", .tuning = "fp8-inputs"}));
  machine.properties = {"A100", 8, 0, 108};
  EXPECT_TRUE(refuses("8.9 or later. A100 has 8.0", {.quantization = "fp8", .tuning = "fp8-inputs"}));
  EXPECT_TRUE(refuses("\"overlap\" needs a card and a build for compute capability 9.0", {.tuning = "overlap"}));
  machine.properties = {"B200", 10, 0, 148};
  EXPECT_TRUE(refuses("compute capability 9.0. B200 has 10.0", {.tuning = "wgmma"}));
}

TEST_F(CudaBackend, RefusesShapesAndSizesThatItCannotHold) {
  const auto backend = make_cuda_backend({});
  const auto reserve = [&](HeadShape heads) {
    return [=, &backend] { backend->reserve_workspace({.decoder_heads = heads, .encoder_heads = {2, 2, 72}}); };
  };
  EXPECT_TRUE(fails_with("not 256", reserve({2, 2, 256})));
  EXPECT_TRUE(fails_with("not 32", reserve({32, 1, 64})));
  EXPECT_TRUE(fails_with("no room for another 8192 MiB", [&] { backend->allocate(size_t{8} << 30); }));
}

TEST_F(CudaBackend, KeepsOnlyTheGraphsThatWereUsedLately) {
  const auto backend = make_cuda_backend({});
  const auto is_kept = [&](int key) {
    bool was_enqueued = false;
    backend->replay(key, [&] { was_enqueued = true; });
    return !was_enqueued;
  };
  EXPECT_FALSE(is_kept(0));
  for (int key = 1; key < 1000; ++key) {
    ASSERT_FALSE(is_kept(key));
    ASSERT_TRUE(is_kept(0));
  }
  EXPECT_TRUE(is_kept(800));
  EXPECT_FALSE(is_kept(1));
}

TEST_F(CudaBackend, CompressesToTheSizeItPromises) {
  constexpr MatrixShape kShape{.rows = 600, .columns = 4096, .quantizable = true};
  const auto read = [](int first, int count, Bf16* out) {
    std::mt19937 random(first);
    std::normal_distribution normal(0.f, 0.02f);
    for (int i = 0; i < count * kShape.columns; ++i) out[i] = to_bf16(i % 4099 ? normal(random) : 30);  // and outliers
  };
  for (const auto& [options, bits] : {std::pair{BackendOptions{.threads = 2}, 16.0},
                                      {{.threads = 2, .pack_weights = true}, 12.1},
                                      {{.threads = 2, .quantization = "fp8"}, 8.1}}) {
    const auto backend = make_cuda_backend(options);
    size_t before = 0, after = 0, total = 0;
    cudaMemGetInfo(&before, &total);
    const auto matrix = backend->load_matrix(kShape, read);
    cudaMemGetInfo(&after, &total);
    EXPECT_LE(before - after, backend->matrix_bytes(kShape));
    EXPECT_LE(8.0 * static_cast<double>(backend->matrix_bytes(kShape)), bits * kShape.rows * kShape.columns);
  }
}

TEST_F(CudaBackend, RoundsToTheNearestFp8) {
  const auto value_of = [](int code) {
    return code < 8 ? std::ldexp(code, -9) : std::ldexp(8 + code % 8, code / 8 - 10);
  };
  // Every bf16 from far below the smallest E4M3 to the largest, in a row whose scale is 1.
  for (uint16_t bits = to_bf16(0x1p-12f).bits; bits <= to_bf16(448).bits; ++bits) {
    std::vector<Bf16> weights(kGroupRows * kPieceColumns);
    weights[0] = {bits};
    weights[1] = to_bf16(-448);
    const CompressedRows rows = compress(WeightFormat::kFp8, weights, kPieceColumns);
    const uint32_t pair = fp8_pair(rows.words.data(), 0);
    const auto decoded = [&](int shift) {
      return to_float({static_cast<uint16_t>(pair >> shift)}) * to_float(rows.factors[0]);
    };
    double least_error = INFINITY;
    for (int code = 0; code < 127; ++code)
      least_error = std::min(least_error, std::abs(value_of(code) - to_float({bits})));
    ASSERT_EQ(std::abs(decoded(0) - to_float({bits})), least_error) << to_float({bits});
    ASSERT_EQ(decoded(16), -448);
  }
}

}  // namespace
}  // namespace swimbird::cuda
