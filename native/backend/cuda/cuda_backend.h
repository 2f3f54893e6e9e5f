#pragma once

#include "backend/backend.h"

namespace swimbird {

// Tests shrink these, so that the ring wraps and compressed weights expand in slices.
struct CudaBuffers {
  size_t staging_bytes = 64 << 20;     // holds the largest image's pixels
  size_t expansion_bytes = 192 << 20;  // holds the 8B model's largest layer matrix
};

// Uses the first visible GPU. Throws, saying why, when there is none that it can use.
std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options, CudaBuffers buffers = {});

}  // namespace swimbird
