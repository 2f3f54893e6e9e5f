// Whatever vectors the compiler's baseline has.
#include "backend/cpu/kernels.h"

namespace swimbird::cpu {
namespace {

constexpr const char* kName = "portable";
constexpr int kLanes = 4;
constexpr int kTileRows = 4;
#include "backend/cpu/kernels/types.h"

SB_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
SB_INLINE F32 add_product(F32 sum, F32 a, F32 b) { return fma(a, b, sum); }
SB_INLINE U32 widen_halves(HalfU16 halves) { return __builtin_convertvector(halves, U32); }
SB_INLINE HalfU16 narrow_words(U32 words) { return __builtin_convertvector(words, HalfU16); }

constexpr int kWeightOffset = 0, kLargestInput = 127;

SB_INLINE I32 dot_quads(I32 sum, I32 weights, I32 inputs) {
  const auto even_bytes = [](I32 words) { return I16(U32(words) << 8) >> 8; };
  const I32 pairs = I32(even_bytes(weights) * even_bytes(inputs) + (I16(weights) >> 8) * (I16(inputs) >> 8));
  return sum + (I32(U32(pairs) << 16) >> 16) + (pairs >> 16);
}

#include "backend/cpu/kernels/plain_parts.h"
#include "backend/cpu/kernels/plain_powers.h"
#include "backend/cpu/kernels/plain_rounding.h"
#include "backend/cpu/kernels/widened_pairs.h"
// Last, because it builds on the rest.
#include "backend/cpu/kernels/all.h"

constexpr Kernels kKernels = all_kernels(/*packs_by_default=*/false);

}  // namespace

const Kernels* portable_kernels() { return &kKernels; }

}  // namespace swimbird::cpu
