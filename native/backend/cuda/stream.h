// The one stream that all work goes through, with its staging ring, marks and graphs.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <unordered_map>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/owned.h"

namespace swimbird::cuda {

class Stream {
 public:
  explicit Stream(size_t staging_bytes);

  cudaStream_t get() const { return stream_.get(); }

  // These are as in Backend. upload() waits only when the whole ring is still to be copied.
  void upload(void* to, const void* host, size_t bytes);
  void download(void* host, const void* from, size_t bytes);
  void copy(void* to, const void* from, size_t bytes);
  void replay(int key, const std::function<void()>& enqueue);
  uint64_t mark();
  void wait(uint64_t mark);

 private:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;
  using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  static constexpr size_t kSegments = 8;
  static constexpr size_t kMarks = 8;
  static constexpr size_t kMostGraphs = 256;  // drafts could have a thousand shapes, but few are in use at a time

  struct Graph {
    GraphExec executable;
    uint64_t last_replay;
  };

  void enqueue_copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
  void next_segment();
  GraphExec capture(const std::function<void()>& enqueue);

  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  std::unordered_map<int, Graph> graphs_;
  uint64_t replays_ = 0;
  std::array<Event, kMarks> marks_;
  uint64_t next_mark_ = 0;

  std::array<Event, kSegments> segment_copied_;
  size_t segment_bytes_;
  size_t segment_ = 0;
  size_t segment_used_ = 0;
  Memory staging_;  // last, because freeing it waits for the device
};

}  // namespace swimbird::cuda
