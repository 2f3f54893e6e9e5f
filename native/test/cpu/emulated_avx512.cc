// The AVX-512 kernels with their few instructions written out in plain C++, so that the operation suite checks
// their tiles, layouts and tails on any processor. It does not check targets/avx512.cc's own lines.
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "test/ops/targets.h"

namespace swimbird::cpu {
namespace {

constexpr const char* kName = "avx512_emulated";
constexpr int kLanes = 16;
constexpr int kTileRows = 12;
#include "backend/cpu/kernels/types.h"

SB_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
SB_INLINE U32 widen_halves(HalfU16 halves) { return __builtin_convertvector(halves, U32); }
SB_INLINE HalfU16 narrow_words(U32 words) { return __builtin_convertvector(words, HalfU16); }

// VDPBF16PS adds the odd products first.
[[gnu::noinline]] F32 dot_pairs(F32 sum, I32 a, F32 b) {
  sum += F32(U32(a) & 0xffff0000) * F32(U32(b) & 0xffff0000);
  return sum + F32(U32(a) << 16) * F32(U32(b) << 16);
}

constexpr int kWeightOffset = 128, kLargestInput = 127;

[[gnu::noinline]] I32 dot_quads(I32 sum, I32 unsigned_bytes, I32 signed_bytes) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += I32(U32(unsigned_bytes) << shift >> 24) * (I32(U32(signed_bytes) << shift) >> 24);
  }
  return sum;
}

#include "backend/cpu/kernels/plain_parts.h"
#include "backend/cpu/kernels/plain_powers.h"
#include "backend/cpu/kernels/plain_rounding.h"

SB_INLINE I32 round_to_bf16(F32 first, F32 second) {
  const HalfU16 halves[] = {round_to_bf16(first), round_to_bf16(second)};
  return load<I32>(halves);
}

#include "backend/cpu/kernels/native_pairs.h"
// Last, because it builds on the rest.
#include "backend/cpu/kernels/all.h"

constexpr Kernels kKernels = all_kernels<LongQuads<kDepthBlock>>(/*packs_by_default=*/true);

}  // namespace
}  // namespace swimbird::cpu

std::vector<swimbird::test::Target> swimbird::test::targets() {
  const auto make = [](BackendOptions options) { return make_cpu_backend(options, cpu::kKernels); };
  return {{.name = cpu::kName, .make = make, .quantization = "int8", .int4 = true}};
}
