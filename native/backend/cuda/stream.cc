#include "backend/cuda/stream.h"

#include <algorithm>
#include <cstring>

#include "backend/cuda/check.h"
#include "backend/cuda/device.h"

namespace swimbird::cuda {
namespace {

constexpr size_t kStagingAlignment = 256;

cudaEvent_t create_event() {
  cudaEvent_t event = nullptr;
  // A waiting thread sleeps, which leaves its core to image decoding. The next step is already enqueued.
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync), "creating an event");
  return event;
}

}  // namespace

Stream::Stream(size_t staging_bytes) : segment_bytes_(round_up(staging_bytes / kSegments, kStagingAlignment)) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_.reset(stream);
  for (Event& event : marks_) event.reset(create_event());
  for (Event& event : segment_copied_) event.reset(create_event());
  staging_ = allocate_pinned(kSegments * segment_bytes_);
}

void Stream::enqueue_copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, get()), "copying memory");
}

void Stream::next_segment() {
  check(cudaEventRecord(segment_copied_[segment_].get(), get()), "recording an upload");
  segment_ = (segment_ + 1) % kSegments;
  segment_used_ = 0;
  // An event that was never recorded counts as done.
  check(cudaEventSynchronize(segment_copied_[segment_].get()), "waiting for an upload");
}

void Stream::upload(void* to, const void* host, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    if (segment_used_ == segment_bytes_) next_segment();
    const size_t part = std::min(bytes - done, segment_bytes_ - segment_used_);
    std::byte* staged = staging_.get() + segment_ * segment_bytes_ + segment_used_;
    std::memcpy(staged, static_cast<const std::byte*>(host) + done, part);
    enqueue_copy(static_cast<std::byte*>(to) + done, staged, part, cudaMemcpyHostToDevice);
    segment_used_ += round_up(part, kStagingAlignment);
    done += part;
  }
}

void Stream::download(void* host, const void* from, size_t bytes) {
  enqueue_copy(host, from, bytes, cudaMemcpyDeviceToHost);
}

void Stream::copy(void* to, const void* from, size_t bytes) { enqueue_copy(to, from, bytes, cudaMemcpyDeviceToDevice); }

Stream::GraphExec Stream::capture(const std::function<void()>& enqueue) {
  check(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal), "starting to capture a graph");
  std::exception_ptr error;
  try {
    enqueue();
  } catch (...) {
    error = std::current_exception();  // the capture must end first
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(get(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (error) std::rethrow_exception(error);
  check(status, "capturing a graph");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0), "instantiating a graph");
  return GraphExec(executable);
}

void Stream::replay(int key, const std::function<void()>& enqueue) {
  if (const auto found = graphs_.find(key); found != graphs_.end()) {
    found->second.last_replay = ++replays_;
    return check(cudaGraphLaunch(found->second.executable.get(), get()), "launching a graph");
  }
  // The first time is eager: it loads kernels and picks cuBLASLt's algorithms outside the capture, and the device
  // has work while the graph is built.
  enqueue();
  if (graphs_.size() == kMostGraphs) {
    graphs_.erase(std::ranges::min_element(graphs_, {}, [](const auto& entry) { return entry.second.last_replay; }));
  }
  graphs_.emplace(key, Graph{capture(enqueue), ++replays_});
}

uint64_t Stream::mark() {
  check(cudaEventRecord(marks_[next_mark_ % kMarks].get(), get()), "recording a mark");
  return next_mark_++;
}

void Stream::wait(uint64_t mark) { check(cudaEventSynchronize(marks_[mark % kMarks].get()), "running a step"); }

}  // namespace swimbird::cuda
