// Finding the GPU, and its memory.
#pragma once

#include <string>

#include "backend/backend.h"
#include "backend/cuda/instructions.h"

namespace swimbird::cuda {

struct Device {
  std::string name;
  std::string driver;  // and the other versions that a bug report needs
  int major;
  int minor;
  int multiprocessors;
  size_t free_bytes;
  Instructions instructions;
};

// The first visible GPU, which is every thread's current one by default. Throws if it cannot run the kernels.
Device open_device();

// Freeing either kind waits for the device.
Memory allocate_device(size_t bytes);
Memory allocate_pinned(size_t bytes);

}  // namespace swimbird::cuda
