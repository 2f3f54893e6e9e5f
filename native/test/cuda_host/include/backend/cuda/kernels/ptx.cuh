// Stands in for the kernels' hand-written instructions, as the PTX ISA defines them.
#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/instructions.h"
#include "base/bf16.h"

namespace swimbird::cuda {

inline Instructions available_instructions() {
  const int major = cuda_host::machine().properties.major;
  return {.overlap = major >= 9, .wgmma = major == 9};
}

template <class Layout>
Layout& shared_memory() {
  if (sizeof(Layout) != cuda_host::shared_size()) cuda_host::fault("the launch gave another shared layout");
  return *reinterpret_cast<Layout*>(cuda_host::shared_base());
}

uint32_t shared_address(const void* pointer);

inline void await_inputs(bool release_next = false) {
  cuda_host::this_thread().awaited_inputs = true;
  if (release_next) ++cuda_host::machine().early_releases;
}

inline int fresh_thread_index() { return static_cast<int>(threadIdx.x); }

// The destination turns to NaN at once, and the data lands only when the thread waits for it.
void copy_async(uint4* to, const uint4* from, bool valid);
inline void stream_async(uint4* to, const uint4* from, bool valid) { copy_async(to, from, valid); }
inline void commit_copies() { ++cuda_host::this_thread().committed_groups; }
void land_copies(size_t pending_groups);

template <int kPending>
void await_copies() {
  land_copies(kPending);
}

void load_matrices(uint32_t (&m)[4], const uint4* row);
void load_matrices_transposed(uint32_t (&m)[4], const uint4* row);
void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
inline void half_mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b0) { mma(c, {a0, a1, 0, 0}, b0, 0); }

inline uint32_t pack_bf16(float low, float high) { return to_bf16(low).bits | uint32_t{to_bf16(high).bits} << 16; }

inline uint32_t multiply_bf16_pairs(uint32_t a, uint32_t b, uint32_t c = 0x80008000) {
  if (cuda_host::machine().fault == cuda_host::Fault::kPairProduct) a = (a & 0xffff) * 0x10001;
  return pack_bf16(__uint_as_float(a << 16) * __uint_as_float(b << 16) + __uint_as_float(c << 16),
                   __uint_as_float(a & 0xffff0000) * __uint_as_float(b & 0xffff0000) + __uint_as_float(c & 0xffff0000));
}

inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

// Warpgroup products run at once, a warp at a time: their layouts are emulated, and their fences are not.
inline void publish_to_warpgroups() {}
inline void pin(auto&) {}
inline void begin_warpgroup_products() {}
inline void finish_warpgroup_products() {}
void run_warpgroup_mma(float (*c)[4], int tiles, const uint32_t (&a)[4], uint64_t b, bool transposed, bool accumulate);

template <int kTiles, bool kTransposed>
void warpgroup_mma(float (*c)[4], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
  run_warpgroup_mma(c, kTiles, a, b, kTransposed, accumulate);
}

}  // namespace swimbird::cuda
