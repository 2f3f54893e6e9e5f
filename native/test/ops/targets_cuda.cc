// Linked with either the real CUDA back end or its emulation on the host.
#include "backend/cuda/cuda_backend.h"
#include "test/ops/targets.h"

namespace swimbird::test {

std::vector<Target> targets() {
  const auto variant = [](std::string name, std::string tuning, bool pack_weights, std::vector<std::string> suites) {
    const CudaBuffers buffers = SB_REAL_DEVICE ? CudaBuffers{} : CudaBuffers{64 << 10, 72 << 10};
    const auto make = [=](BackendOptions options) {
      options.tuning = tuning;
      options.pack_weights = pack_weights;
      return make_cuda_backend(options, buffers);
    };
    return Target{name, make, pack_weights ? "" : "fp8", SB_REAL_DEVICE, suites};
  };
  std::vector all = {variant("cuda", "", false, {}),
                     variant("packed", "fuse-norms", true, {"LinearTest", "NormedLinearTest"}),
                     variant("fused", "fuse-norms", false, {"NormedLinearTest"})};
  all[0].int4 = true;
  std::vector optional = {variant("wgmma", "wgmma", false, {"AttentionTest"}),
                          variant("fp8_inputs", "fp8-inputs", false, {"QuantizedLinearTest"})};
  optional.back().fp8_inputs = true;
  // Overlap changes only timing, which the emulation does not have.
  if (SB_REAL_DEVICE) optional.push_back(variant("overlap", "overlap,fuse-norms", false, {}));
  try {
    all[0].make({});
  } catch (const std::exception&) {
    return all;  // each test fails with the reason
  }
  for (const Target& target : optional) {
    try {
      target.make({.quantization = target.quantization});
      all.push_back(target);
    } catch (const std::invalid_argument&) {
      // Not for this card.
    }
  }
  return all;
}

}  // namespace swimbird::test
