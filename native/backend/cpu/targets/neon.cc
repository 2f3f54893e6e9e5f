// NEON with the dot-product extension: Neoverse, Apple silicon, Cortex-A55 and later.
#include "backend/cpu/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

#ifdef __clang__
SB_BEGIN_TARGET("dotprod")
#else
SB_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
namespace swimbird::cpu {
namespace {

constexpr const char* kName = "neon";
constexpr int kLanes = 4;
constexpr int kTileRows = 8;
#include "backend/cpu/kernels/types.h"

SB_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
SB_INLINE F32 add_product(F32 sum, F32 a, F32 b) { return fma(a, b, sum); }
SB_INLINE U32 widen_halves(HalfU16 halves) { return vmovl_u16(halves); }
SB_INLINE HalfU16 narrow_words(U32 words) { return vmovn_u32(words); }

constexpr int kWeightOffset = 0, kLargestInput = 127;

SB_INLINE I32 dot_quads(I32 sum, I32 weights, I32 inputs) {
  return vdotq_s32(sum, int8x16_t(weights), int8x16_t(inputs));
}

#include "backend/cpu/kernels/plain_parts.h"
#include "backend/cpu/kernels/plain_powers.h"
#include "backend/cpu/kernels/plain_rounding.h"
#include "backend/cpu/kernels/widened_pairs.h"
// Last, because it builds on the rest.
#include "backend/cpu/kernels/all.h"

constexpr Kernels kKernels = all_kernels(/*packs_by_default=*/false);

}  // namespace
}  // namespace swimbird::cpu
SB_END_TARGET
#endif

const swimbird::cpu::Kernels* swimbird::cpu::neon_kernels() {
#if defined(__aarch64__) && defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &kKernels : nullptr;
#elif defined(__aarch64__) && defined(__APPLE__)
  return &kKernels;
#else
  return nullptr;
#endif
}
