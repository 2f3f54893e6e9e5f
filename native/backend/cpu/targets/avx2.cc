#include "backend/cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

SB_BEGIN_TARGET("avx2,fma")
namespace swimbird::cpu {
namespace {

constexpr const char* kName = "avx2";
constexpr int kLanes = 8;
constexpr int kTileRows = 6;
#include "backend/cpu/kernels/types.h"

SB_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
SB_INLINE U32 widen_halves(HalfU16 halves) { return U32(_mm256_cvtepu16_epi32(__m128i(halves))); }

SB_INLINE HalfU16 narrow_words(U32 words) {
  return HalfU16(_mm_packus_epi32(_mm256_castsi256_si128(__m256i(words)), _mm256_extracti128_si256(__m256i(words), 1)));
}

// A tile fills all 16 registers. With intrinsics GCC reorders its products and spills, which costs a third of the
// speed.
SB_INLINE F32 add_product(F32 sum, F32 a, F32 b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
}

// VPMADDUBSW adds two products in 16 bits. Giving up a bit of each input keeps that exact, and is a third faster than
// any way of keeping it.
constexpr int kWeightOffset = 128, kLargestInput = 64;

SB_INLINE I32 dot_quads(I32 sum, I32 weights, I32 inputs) {
  static constexpr I16 kOnes = I16{} + 1;
  I32 products;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
               : "+x"(sum), "=&x"(products)
               : "x"(weights), "x"(inputs), "m"(kOnes));
  return sum;
}

#include "backend/cpu/kernels/plain_parts.h"
#include "backend/cpu/kernels/plain_powers.h"
#include "backend/cpu/kernels/plain_rounding.h"
#include "backend/cpu/kernels/widened_pairs.h"
// Last, because it builds on the rest.
#include "backend/cpu/kernels/all.h"

// Sums stay in 16 bits for eight words, which nearly halves the multiplying instructions. The 16 weights or inputs of a
// sum are at most 179 long, or 181 once rounded, so by Cauchy-Schwarz their product is below 2^15. The offset's share
// wraps around and cancels.
struct ShortQuads {
  static constexpr int kOffset = 90, kMostWeight = 90, kMostInput = 90;  // or VPMADDUBSW would saturate
  static constexpr int kLongestBlock = kQuantBlock, kSumWords = kSetWords;
  static constexpr float kLongestSet = 179;

  SB_INLINE static I32 dot(I32 sum, I32 weights, I32 inputs) {
    I32 products;
    asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(weights), "x"(inputs));
    return sum;
  }

  SB_INLINE static I32 finish(I32 sum, I16 factors = I16{} + 1) {
    return I32(_mm256_madd_epi16(__m256i(sum), __m256i(factors)));
  }

  static uint32_t start(uint32_t low_half, uint32_t high_half) { return (low_half & 0xffff) | high_half << 16; }
};

// Levels of four bits cannot overflow such a sum, whatever the inputs.
struct LevelQuads : ShortQuads {
  static constexpr int kOffset = -kLeastLevel, kMostInput = 127;
  static constexpr float kLongestSet = 0;
};

constexpr Kernels kKernels = all_kernels<ShortQuads, LevelQuads>(/*packs_by_default=*/true);

}  // namespace
}  // namespace swimbird::cpu
SB_END_TARGET
#endif

const swimbird::cpu::Kernels* swimbird::cpu::avx2_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &kKernels;
#endif
  return nullptr;
}
