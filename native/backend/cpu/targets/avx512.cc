// AVX-512 with BF16 and VNNI: Zen 4, Cooper Lake, Sapphire Rapids and later.
#include "backend/cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

SB_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16")
namespace swimbird::cpu {
namespace {

constexpr const char* kName = "avx512-bf16";
constexpr int kLanes = 16;
constexpr int kTileRows = 12;
#include "backend/cpu/kernels/types.h"

SB_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
SB_INLINE U32 widen_halves(HalfU16 halves) { return U32(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(halves))); }
SB_INLINE HalfU16 round_to_bf16(F32 vector) { return HalfU16(_mm512_cvtneps_pbh(vector)); }
SB_INLINE I32 round_to_bf16(F32 first, F32 second) { return I32(_mm512_cvtne2ps_pbh(second, first)); }

template <class Power>
SB_INLINE F32 exp2_by(F32 x, const Power& power) {
  const F32 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT);  // 0 for an infinity
  return _mm512_maskz_scalef_ps(0xffff, power(fraction), x - fraction);
}

SB_INLINE __mmask16 first_lanes(int count) { return static_cast<__mmask16>((1u << count) - 1); }

SB_INLINE F32 load_part(const float* from, int count, F32 padding) {
  return _mm512_mask_loadu_ps(padding, first_lanes(count), from);
}

SB_INLINE HalfU16 load_part(const Bf16* from, int count, HalfU16 padding) {
  return HalfU16(_mm256_mask_loadu_epi16(__m256i(padding), first_lanes(count), from));
}

SB_INLINE void store_part(float* to, int count, F32 vector) { _mm512_mask_storeu_ps(to, first_lanes(count), vector); }

SB_INLINE void store_part(Bf16* to, int count, HalfU16 vector) {
  _mm256_mask_storeu_epi16(to, first_lanes(count), __m256i(vector));
}

// With intrinsics GCC copies the sums between registers on every step.
SB_INLINE F32 dot_pairs(F32 sum, I32 a, F32 b) {
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

constexpr int kWeightOffset = 128, kLargestInput = 127;

SB_INLINE I32 dot_quads(I32 sum, I32 unsigned_bytes, I32 signed_bytes) {
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sum;
}

#include "backend/cpu/kernels/native_pairs.h"
// Last, because it builds on the rest.
#include "backend/cpu/kernels/all.h"

// Scaling int8's sums after every 128 products would take a sixteenth of the multipliers' time.
constexpr Kernels kKernels = all_kernels<LongQuads<kDepthBlock>>(/*packs_by_default=*/true);

}  // namespace
}  // namespace swimbird::cpu
SB_END_TARGET
#endif

const swimbird::cpu::Kernels* swimbird::cpu::avx512_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return &kKernels;
  }
#endif
  return nullptr;
}
