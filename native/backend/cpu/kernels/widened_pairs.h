// bf16 products for targets without a dot-product instruction: each half of a word is widened to float32.
// The target defines add_product.

using Operand = float;
constexpr int kPairSteps = 2;

SB_INLINE F32 unpack_pairs(U32 words, int step, bool crowded) {
  static const volatile U32 kHighHalves = U32{} + 0xffff0000;  // volatile, so that it takes no register
  return F32(step == 0 ? words << 16 : crowded ? words & kHighHalves : words & 0xffff0000);
}

SB_INLINE F32 multiply_pairs(F32 sum, const Operand* pair, F32 weights, int step) {
  return add_product(sum, splat(pair[step]), weights);
}

// Stores two vectors as operands, and adds them to the total.
SB_INLINE F32 store_and_add(Operand* to, F32 first, F32 second, F32 total) {
  memcpy(to, &first, sizeof first);
  memcpy(to + kLanes, &second, sizeof second);
  return total + (first + second);
}
