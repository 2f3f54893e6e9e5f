#include <cuda_runtime.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

using cuda_host::Work;

struct HostGraph {
  std::vector<Work> nodes;
};

struct HostStream {
  HostGraph* capture = nullptr;
};

struct HostEvent {
  size_t after = 0;  // this much work
};

namespace {

using Allocations = std::map<uintptr_t, size_t>;
constexpr std::align_val_t kAlignment{256};

// One queue serves every stream, which is one of the orders that a device may choose.
std::recursive_mutex mutex;
std::deque<Work> queue;
size_t work_done;
Allocations device_memory, pinned_memory;
std::map<const void*, size_t> shared_allowed;
thread_local bool capturing;

size_t work_enqueued() { return work_done + queue.size(); }

cudaError_t run_until(size_t count) {
  if (capturing) return cudaErrorStreamCaptureUnsupported;
  for (; work_done < count; ++work_done, queue.pop_front()) queue.front()();
  return cudaSuccess;
}

bool holds(const Allocations& allocations, const void* first, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(first);
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return false;
  const auto [start, size] = *--after;
  return address + bytes <= start + size;
}

size_t free_bytes() {
  size_t left = cuda_host::machine().memory_bytes;
  for (const auto& [start, size] : device_memory) left -= std::min(left, size);
  return left;
}

cudaError_t allocate(Allocations& allocations, void** memory, size_t bytes) {
  constexpr size_t kMostPoisoned = 4 << 20;  // the rest of a KV pool stays untouched, and so costs nothing
  if (capturing) return cudaErrorStreamCaptureUnsupported;
  *memory = operator new(bytes, kAlignment);
  std::memset(*memory, 0xff, std::min(bytes, kMostPoisoned));
  allocations[reinterpret_cast<uintptr_t>(*memory)] = bytes;
  return cudaSuccess;
}

cudaError_t release(Allocations& allocations, void* memory) {
  if (!allocations.erase(reinterpret_cast<uintptr_t>(memory))) cuda_host::fault("freeing unknown memory");
  operator delete(memory, kAlignment);
  return cudaSuccess;
}

template <class T>
cudaError_t set(T* out, T value) {
  *out = value;
  return cudaSuccess;
}

template <class T>
cudaError_t destroy(T* handle) {
  delete handle;
  return cudaSuccess;
}

}  // namespace

namespace cuda_host {

Machine& machine() {
  static Machine current;
  return current;
}

void enqueue(cudaStream_t stream, Work work) {
  const std::lock_guard lock(mutex);
  stream && stream->capture ? stream->capture->nodes.push_back(std::move(work)) : queue.push_back(std::move(work));
}

bool is_device_memory(const void* first, size_t bytes) {
  const std::lock_guard lock(mutex);
  return holds(device_memory, first, bytes);
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  const std::lock_guard lock(mutex);
  return set<size_t>(&shared_allowed[kernel], bytes);
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, Work body) {
  const std::lock_guard lock(mutex);
  const dim3 grid = config.gridDim, block = config.blockDim;
  const size_t shared = config.dynamicSmemBytes;
  const auto within = [](unsigned value, unsigned most) { return value >= 1 && value <= most; };
  if (!within(grid.x, 0x7fffffff) || !within(grid.y, 65535) || !within(grid.z, 65535) || !within(block.x, 1024)) {
    return cudaErrorInvalidConfiguration;
  }
  if (shared > std::max<size_t>(48 << 10, shared_allowed[kernel])) return cudaErrorInvalidValue;
  ++machine().launches;
  enqueue(config.stream, [=, body = std::move(body)] { run_grid(grid, block.x, shared, body); });
  return cudaSuccess;
}

}  // namespace cuda_host

const char* cudaGetErrorString(cudaError_t error) {
  constexpr const char* kNames[] = {"no error",        "invalid argument",
                                    "out of memory",   "invalid configuration",
                                    "no device found", "not permitted while capturing"};
  return error < std::ssize(kNames) ? kNames[error] : "the driver will not do";
}

cudaError_t cudaDriverGetVersion(int* version) { return set(version, cuda_host::machine().driver_version); }

cudaError_t cudaGetDeviceCount(int* count) {
  if (const cudaError_t error = cuda_host::machine().start_error) return error;
  return cuda_host::machine().devices ? set(count, cuda_host::machine().devices) : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return set(properties, cuda_host::machine().properties);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(mutex);
  *total = cuda_host::machine().memory_bytes;
  return set(free, free_bytes());
}

cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(mutex);
  return run_until(work_enqueued());
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const std::lock_guard lock(mutex);
  return bytes > free_bytes() ? cudaErrorMemoryAllocation : allocate(device_memory, memory, bytes);
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  const std::lock_guard lock(mutex);
  return allocate(pinned_memory, memory, bytes);
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(mutex);
  if (cudaDeviceSynchronize() != cudaSuccess) cuda_host::fault("freeing during a capture");
  return release(device_memory, memory);
}

cudaError_t cudaFreeHost(void* memory) {
  const std::lock_guard lock(mutex);
  return release(pinned_memory, memory);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  // The real runtime copies pageable memory too, but makes the host wait, so the back end must never ask it to.
  if (!holds(kind == cudaMemcpyDeviceToHost ? pinned_memory : device_memory, to, bytes) ||
      !holds(kind == cudaMemcpyHostToDevice ? pinned_memory : device_memory, from, bytes)) {
    return cudaErrorInvalidValue;
  }
  cuda_host::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return set(stream, new HostStream); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return set(event, new HostEvent); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  return stream->capture ? cudaErrorStreamCaptureUnsupported : set(&event->after, work_enqueued());
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::lock_guard lock(mutex);
  return run_until(event->after);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  capturing = true;
  return set(&stream->capture, new HostGraph);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!std::exchange(capturing, false)) return cudaErrorInvalidValue;
  return set(graph, std::exchange(stream->capture, nullptr));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  const bool loses = cuda_host::machine().fault == cuda_host::Fault::kGraph;
  return set(executable, new HostGraph{{graph->nodes.begin() + loses, graph->nodes.end()}});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++cuda_host::machine().graph_launches;
  for (const Work& node : executable->nodes) cuda_host::enqueue(stream, node);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }
