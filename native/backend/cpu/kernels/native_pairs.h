// bf16 products for targets with a dot-product instruction, which they define as dot_pairs. They also round two
// vectors to bf16 at once.

using Operand = Bf16;
constexpr int kPairSteps = 1;

SB_INLINE F32 unpack_pairs(U32 words, int, bool) { return F32(words); }

SB_INLINE F32 multiply_pairs(F32 sum, const Operand* pair, F32 weights, int) {
  return dot_pairs(sum, splat_word(pair), weights);
}

// Stores two vectors as operands, and adds them to the total as they were rounded.
SB_INLINE F32 store_and_add(Operand* to, F32 first, F32 second, F32 total) {
  const I32 pairs = round_to_bf16(first, second);
  memcpy(static_cast<void*>(to), &pairs, sizeof pairs);
  return dot_pairs(total, pairs, F32(U32{} + 0x3f803f80));  // pairs of ones
}
