#pragma once

#include <sys/mman.h>

#include <cstdlib>

#include "backend/backend.h"
#include "base/error.h"

namespace swimbird::cpu {

inline constexpr size_t kHugePage = 2 << 20;

// Starting a child process, such as ffmpeg, would otherwise copy the block's page tables on the event loop.
inline void keep_from_children([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes, [[maybe_unused]] bool keep) {
#ifdef MADV_DONTFORK
  if (bytes >= kHugePage) madvise(data, bytes, keep ? MADV_DONTFORK : MADV_DOFORK);
#endif
}

// The system commits pages as they are first written, so scratch that is reserved but unused costs nothing.
inline Memory allocate_aligned(size_t bytes) {
  const size_t alignment = bytes < kHugePage ? 256 : kHugePage;
  void* data = std::aligned_alloc(alignment, round_up(bytes > 0 ? bytes : 1, alignment));
  if (data == nullptr) fail("out of memory: could not reserve ", bytes >> 20, " MiB");
  keep_from_children(data, bytes, true);
  return {static_cast<std::byte*>(data), [bytes](std::byte* owned) {
            keep_from_children(owned, bytes, false);  // the allocator may hand these pages to anyone
            std::free(owned);
          }};
}

// Huge pages save faults and TLB misses, but the first byte written to one commits it all.
inline Memory allocate_huge(size_t bytes) {
  Memory memory = allocate_aligned(bytes);
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(memory.get(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace swimbird::cpu
