// Stands in for the part of the CUDA runtime that the back end calls.
//
// Work runs as late as it may, when something waits for it, so a host buffer that is reused too early gives a wrong
// result. Calls that the real runtime would refuse are refused.
#pragma once

#include <functional>

#include "cuda_language.h"

#define CUDART_VERSION 13000

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorNoDevice,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorSystemDriverMismatch = 803,
  cudaErrorCompatNotSupportedOnDevice = 804,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization };
inline constexpr unsigned cudaStreamNonBlocking = 1, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2;

using cudaStream_t = struct HostStream*;
using cudaEvent_t = struct HostEvent*;
using cudaGraph_t = struct HostGraph*;
using cudaGraphExec_t = struct HostGraph*;

struct cudaDeviceProp {
  char name[256];
  int major, minor, multiProcessorCount;
};

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

namespace cuda_host {

// Ways for the machine to be wrong, each in an instruction or a call that only some operations use.
enum class Fault {
  kNone,
  kTransposedLoad,    // ldmatrix.trans swaps two of its matrices
  kWarpgroupProduct,  // wgmma forgets its earlier sums
  kPairProduct,       // the product of bf16 pairs takes its low factor for both
  kLibraryProduct,    // cuBLASLt leaves out the last eight terms of each sum
  kAtomicAdd,         // it stores its term, and adds nothing
  kGraph,             // a graph loses its first node
};

// What the runtime reports. Tests may change it.
struct Machine {
  int driver_version = CUDART_VERSION;
  int devices = 1;
  cudaError_t start_error = cudaSuccess;
  cudaDeviceProp properties = {"CUDA emulated on the host", 9, 0, 16};
  size_t memory_bytes = size_t{3} << 30;
  int launches = 0;  // of our own kernels, so far
  int graph_launches = 0;
  int early_releases = 0;  // threads that let the next kernel start before theirs ended
  Fault fault = Fault::kNone;
};

Machine& machine();

using Work = std::function<void()>;
void enqueue(cudaStream_t stream, Work work);
bool is_device_memory(const void* first, size_t bytes);
cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, Work body);
cudaError_t allow_shared_bytes(const void* kernel, int bytes);

}  // namespace cuda_host

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return cuda_host::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return cuda_host::launch(*config, reinterpret_cast<const void*>(kernel), [=] { kernel(arguments...); });
}
