// Every instruction that the kernels write by hand. The host emulation replaces this file and no other.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "backend/cuda/instructions.h"

namespace swimbird::cuda {

__device__ __forceinline__ Instructions available_instructions() {
  Instructions available{};
#if __CUDA_ARCH__ >= 900
  available.overlap = true;
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  available.wgmma = true;
#endif
  return available;
}

template <class Layout>
__device__ __forceinline__ Layout& shared_memory() {
  extern __shared__ __align__(128) unsigned char shared_bytes[];
  return *reinterpret_cast<Layout*>(shared_bytes);
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Waits until the previous kernel has finished. Every thread calls this before it touches anything but weights.
// With `release_next`, which is Queue::overlap, the next kernel may start before this one ends. cuBLASLt may launch its
// own that way, and take weights for constant, so the kernel that expands them never releases the next.
__device__ __forceinline__ void await_inputs([[maybe_unused]] bool release_next = false) {
#if __CUDA_ARCH__ >= 900
  if (release_next) asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// threadIdx.x, but read anew, so that nothing computed from it earlier is kept for reuse.
__device__ __forceinline__ int fresh_thread_index() {
  int index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

// Starts a copy from global to shared memory, or of zeros if not `valid`.
__device__ __forceinline__ void copy_async(uint4* to, const uint4* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(valid ? 16 : 0)
               : "memory");
}

// The same for weights, whose next 64 bytes are always wanted too.
__device__ __forceinline__ void stream_async(uint4* to, const uint4* from, bool valid) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(valid ? 16 : 0)
               : "memory");
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for this thread's committed copies, but for the latest kPending groups.
template <int kPending>
__device__ __forceinline__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Four 8×8 matrices from shared memory. Lane i names row i % 8 of matrix i / 8.
__device__ __forceinline__ void load_matrices(uint32_t (&m)[4], const uint4* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ __forceinline__ void load_matrices_transposed(uint32_t (&m)[4], const uint4* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row))
               : "memory");
}

// c (16×8) += a (16×16) × b (16×8). With g = lane / 4 and t = lane % 4 * 2, a lane holds pairs that start at
// a: (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8); b: (t, g), (t + 8, g); c: (g, t), (g + 8, t).
__device__ __forceinline__ void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The same over the first eight columns of a.
__device__ __forceinline__ void half_mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b0) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a0), "r"(a1), "r"(b0));
}

__device__ __forceinline__ uint32_t pack_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// a × b + c, keeping subnormal inputs. Adding -0 makes a product of the only bf16 arithmetic that Ampere has.
__device__ __forceinline__ uint32_t multiply_bf16_pairs(uint32_t a, uint32_t b, uint32_t c = 0x80008000) {
  uint32_t product;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(c));
  return product;
}

__device__ __forceinline__ float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Warpgroup products exist on sm_90a alone. The host launches their kernels nowhere else.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define SB_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define SB_HOPPER_ASM(...) __trap()
#endif

// Makes this thread's writes to shared memory visible to warpgroup products that follow a barrier.
__device__ __forceinline__ void publish_to_warpgroups() {
  SB_HOPPER_ASM("fence.proxy.async.shared::cta;" ::: "memory");
}

// Keeps the compiler from moving a use of these registers across an asynchronous product.
template <int kCount>
__device__ __forceinline__ void pin(float (&registers)[kCount][4]) {
#pragma unroll
  for (int i = 0; i < kCount * 4; ++i) asm volatile("" : "+f"(registers[i / 4][i % 4])::"memory");
}

template <int kCount>
__device__ __forceinline__ void pin(uint32_t (&registers)[kCount][4]) {
#pragma unroll
  for (int i = 0; i < kCount * 4; ++i) asm volatile("" : "+r"(registers[i / 4][i % 4])::"memory");
}

__device__ __forceinline__ void begin_warpgroup_products() { SB_HOPPER_ASM("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ __forceinline__ void finish_warpgroup_products() {
  SB_HOPPER_ASM("wgmma.commit_group.sync.aligned;" ::: "memory");
  SB_HOPPER_ASM("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

#define SB_TILE(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define SB_EIGHT_TILES SB_TILE(0), SB_TILE(1), SB_TILE(2), SB_TILE(3), SB_TILE(4), SB_TILE(5), SB_TILE(6), SB_TILE(7)
#define SB_EIGHT_TILE_NAMES                                                                                        \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, " \
  "%24, %25, %26, %27, %28, %29, %30, %31"
#define SB_FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{accumulate}), "n"(int{kTransposed})

// c (64 × 8·kTiles) = a (64×16) × b, plus c if `accumulate`. Each of four warps holds 16 rows of a and c as for
// mma(). `b` describes shared memory, whose 16-byte rows run along the sum, or across it if kTransposed.
template <int kTiles, bool kTransposed>
__device__ __forceinline__ void warpgroup_mma(float (*c)[4], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
  static_assert(kTiles == 8 || kTiles == 9);
  if constexpr (kTiles == 8) {
    SB_HOPPER_ASM(
        "{\n.reg .pred p;\nsetp.ne.b32 p, %37, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" SB_EIGHT_TILE_NAMES
        "}, {%32, %33, %34, %35}, %36, p, 1, 1, %38;\n}"
        : SB_EIGHT_TILES
        : SB_FACTORS);
  } else {
    SB_HOPPER_ASM(
        "{\n.reg .pred p;\nsetp.ne.b32 p, %41, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n72k16.f32.bf16.bf16 {" SB_EIGHT_TILE_NAMES
        ", %32, %33, %34, %35}, {%36, %37, %38, %39}, %40, p, 1, 1, %42;\n}"
        : SB_EIGHT_TILES, SB_TILE(8)
        : SB_FACTORS);
  }
}

#undef SB_FACTORS
#undef SB_EIGHT_TILE_NAMES
#undef SB_EIGHT_TILES
#undef SB_TILE
#undef SB_HOPPER_ASM

}  // namespace swimbird::cuda
