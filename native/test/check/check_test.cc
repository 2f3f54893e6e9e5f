// The self-check passes sound devices with room to spare, and names what is wrong with others.
#include "check/check.h"

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "backend/cuda/cuda_backend.h"

namespace swimbird::check {
namespace {

using cuda_host::Fault;

// Wider than the inputs' period, with an odd vocabulary, and the real head sizes.
const ModelConfig kConfig{
    {1, 136, 120, {2, 1, 128}, 211, false, 1e-6f, 5e6, {24, 20, 20}}, {1, 72, 112, 1, 4, 2, 3, {}, {}, {}}, 4096};

struct SelfCheck : testing::Test {
  ~SelfCheck() override { cuda_host::machine() = {}; }

  static void expect_sound(Backend& device, const BackendOptions& options) {
    const std::vector<Finding> findings = check_device(device, options, kConfig);
    EXPECT_EQ(findings.back().operation, "a latent span in a larger batch's graph");
    for (const auto& [operation, worst, fault] : findings) {
      EXPECT_LT(worst, 0.5) << operation << " with " << options.quantization << ' ' << options.tuning << ": " << fault;
    }
  }

  static testing::AssertionResult refuses(Backend& device, const BackendOptions& options, const std::string& part) {
    try {
      require_right_answers(device, options, kConfig);
    } catch (const std::runtime_error& error) {
      if (std::string(error.what()).find(part) != std::string::npos) return testing::AssertionSuccess();
      return testing::AssertionFailure() << "it said: " << error.what();
    }
    return testing::AssertionFailure() << "it passed";
  }

  static testing::AssertionResult blames(Fault fault, const BackendOptions& options, const std::string& operation) {
    cuda_host::machine() = {.properties = {"Faulty H100", 9, 0, 16}, .fault = fault};
    return refuses(*make_cuda_backend(options), options,
                   "Faulty H100 (compute capability 9.0, " + driver() + ") failed its self-check in " + operation);
  }

  // The host's own driver may add its release.
  static std::string driver() {
    const std::string versions = make_cuda_backend({})->info().driver;
    EXPECT_NE(versions.find("for CUDA 13.0"), std::string::npos);
    return versions.substr(versions.find("driver "));
  }
};

TEST_F(SelfCheck, PassesTheEmulatedCardInEveryFormat) {
  for (const BackendOptions& options : {BackendOptions{},
                                        {.pack_weights = true, .tuning = "overlap,wgmma,fuse-norms"},
                                        {.quantization = "fp8", .tuning = "fp8-inputs"},
                                        {.quantization = "int4"}}) {
    const int before = cuda_host::machine().early_releases;
    expect_sound(*make_cuda_backend(options), options);
    EXPECT_EQ(cuda_host::machine().early_releases > before, options.tuning.starts_with("overlap"));
  }
}

TEST_F(SelfCheck, NamesAFaultInAttention) {
  EXPECT_TRUE(blames(Fault::kTransposedLoad, {}, "the encoder's attention"));
  EXPECT_TRUE(blames(Fault::kWarpgroupProduct, {.tuning = "wgmma"}, "the encoder's attention"));
}

TEST_F(SelfCheck, NamesAFaultInAProduct) {
  EXPECT_TRUE(blames(Fault::kLibraryProduct, {}, "the decoder's QKV product: 29 × 136 by 512 in a graph"));
  EXPECT_TRUE(blames(Fault::kPairProduct, {.pack_weights = true}, "the decoder's QKV product: 1 × 136"));
  EXPECT_TRUE(blames(Fault::kGraph, {}, "the decoder's QKV product: 1 × 136 by 512 in a graph"));
}

TEST_F(SelfCheck, NamesAFaultInSampling) { EXPECT_TRUE(blames(Fault::kAtomicAdd, {}, "sampling: the token")); }

TEST_F(SelfCheck, GivesAllItsMemoryBack) {
  const size_t before = make_cuda_backend({})->info().available_bytes;
  EXPECT_TRUE(blames(Fault::kGraph, {}, ""));
  EXPECT_EQ(make_cuda_backend({})->info().available_bytes, before);
}

TEST_F(SelfCheck, PassesTheCpuInEveryFormat) {
  for (BackendOptions options : {BackendOptions{.pack_weights = false},
                                 {.pack_weights = true},
                                 {.quantization = "int8"},
                                 {.quantization = "int4"}}) {
    options.host_bytes = size_t{1} << 32;
    expect_sound(*make_cpu_backend(options), options);
  }
}

TEST_F(SelfCheck, NamesAFaultOfTheCpu) {
  static const cpu::Kernels* const kSound = cpu::runnable_kernels().front();
  cpu::Kernels kernels = *kSound;
  kernels.norm = [](const Norm& op, const cpu::Context& context) {
    kSound->norm(op, context);
    op.out[op.rows * op.width - 1].bits ^= 0x8000;
  };
  const BackendOptions options{.host_bytes = size_t{1} << 32};
  EXPECT_TRUE(refuses(*make_cpu_backend(options, kernels), options, "the norms: a width of 136: value 135 of row 4"));
}

}  // namespace
}  // namespace swimbird::check
