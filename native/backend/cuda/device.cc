#include "backend/cuda/device.h"

#include <cublasLt.h>

#include <algorithm>
#include <fstream>

#include "backend/cuda/check.h"
#include "backend/cuda/kernels/kernels.h"

namespace swimbird::cuda {
namespace {

// It also shows that the build has code for this card.
Instructions probe(const cudaDeviceProp& card) {
  const Memory answer = allocate_device(sizeof(Instructions)), host = allocate_pinned(sizeof(Instructions));
  try {
    probe_instructions(reinterpret_cast<Instructions*>(answer.get()));
    check(cudaMemcpyAsync(host.get(), answer.get(), sizeof(Instructions), cudaMemcpyDeviceToHost, nullptr),
          "copying memory");
    check(cudaDeviceSynchronize(), "running a kernel");
  } catch (const std::runtime_error& error) {
    fail("This build cannot run on ", card.name, " (", error.what(),
         "). If it has no code for the card, rebuild with CUDAARCHS=", card.major, card.minor);
  }
  return *reinterpret_cast<const Instructions*>(host.get());
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

// The runtime knows only which CUDA the driver is for. WSL and some sandboxes lack this file.
std::string driver_release() {
  std::string release;
  return std::ifstream("/sys/module/nvidia/version") >> release ? release + ' ' : "";
}

[[noreturn]] void fail_old_driver(const std::string& problem) {
  fail("The NVIDIA driver ", driver_release(), problem, ", and this build needs CUDA ", CUDART_VERSION / 1000,
       ".0 or later. Update the driver, or build with an older CUDA toolkit");
}

}  // namespace

Device open_device() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "reading the driver's version");
  if (driver == 0) fail("No NVIDIA driver was found");
  if (driver / 1000 < CUDART_VERSION / 1000) fail_old_driver("supports CUDA " + version_text(driver));
  int count = 0;
  const cudaError_t counted = cudaGetDeviceCount(&count);
  if (counted == cudaErrorNoDevice || (counted == cudaSuccess && count == 0)) fail("No NVIDIA GPU is visible");
  // A container's compatibility package reports its own version, and an old driver under it shows only here.
  if (counted == cudaErrorSystemDriverMismatch || counted == cudaErrorCompatNotSupportedOnDevice) {
    fail_old_driver("does not match the CUDA libraries (error " + std::to_string(counted) + ")");
  }
  check(counted, "looking for a GPU");

  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, 0), "reading the GPU's properties");
  if (properties.major < 8) {
    fail(properties.name, " has compute capability ", properties.major, '.', properties.minor,
         ", and 8.0 or later is needed");
  }
  size_t free_bytes = 0, total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "opening the GPU");
  std::ostringstream versions;
  versions << "compute capability " << properties.major << '.' << properties.minor << ", driver " << driver_release()
           << "for CUDA " << version_text(driver) << ", runtime " << version_text(CUDART_VERSION) << ", cuBLASLt "
           << cublasLtGetVersion();
  return {.name = properties.name,
          .driver = versions.str(),
          .major = properties.major,
          .minor = properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .free_bytes = free_bytes,
          .instructions = probe(properties)};
}

Memory allocate_device(size_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) fail("The GPU has no room for another ", bytes >> 20, " MiB");
  check(status, "allocating GPU memory");
  return {static_cast<std::byte*>(data), [](std::byte* memory) { cudaFree(memory); }};
}

Memory allocate_pinned(size_t bytes) {
  void* data = nullptr;
  check(cudaMallocHost(&data, std::max<size_t>(bytes, 1)), "pinning host memory");
  return {static_cast<std::byte*>(data), [](std::byte* memory) {
            cudaDeviceSynchronize();  // a download may still be on its way
            cudaFreeHost(memory);
          }};
}

}  // namespace swimbird::cuda
