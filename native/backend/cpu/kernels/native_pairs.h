// bf16 products for targets with a dot-product instruction, which they define as dot_pairs.

using Operand = Bf16;
constexpr int kPairSteps = 1;

SB_INLINE F32 unpack_pairs(U32 words, int, bool) { return F32(words); }

SB_INLINE F32 multiply_pairs(F32 sum, const Operand* pair, F32 weights, int) {
  return dot_pairs(sum, splat_word(pair), weights);
}
