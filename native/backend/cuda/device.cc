#include "backend/cuda/device.h"

#include <algorithm>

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

}  // namespace

Device open_device() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "reading the driver's version");
  if (driver == 0) fail("No NVIDIA driver was found");
  if (driver / 1000 < CUDART_VERSION / 1000) {
    fail("The NVIDIA driver supports CUDA ", driver / 1000, '.', driver % 1000 / 10, ", and this build needs CUDA ",
         CUDART_VERSION / 1000, ".0 or later. Update the driver, or build with an older CUDA toolkit");
  }
  int count = 0;
  const cudaError_t counted = cudaGetDeviceCount(&count);
  if (counted == cudaErrorNoDevice || (counted == cudaSuccess && count == 0)) fail("No NVIDIA GPU is visible");
  check(counted, "looking for a GPU");

  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, 0), "reading the GPU's properties");
  if (properties.major < 8) {
    fail(properties.name, " has compute capability ", properties.major, '.', properties.minor,
         ", and 8.0 or later is needed");
  }
  size_t free_bytes = 0, total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "opening the GPU");
  return {properties.name, properties.major, properties.minor, properties.multiProcessorCount,
          free_bytes,      probe(properties)};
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
