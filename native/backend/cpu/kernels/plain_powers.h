// Powers of two, for targets without instructions that take a float apart.

// 2^whole * power(x - whole), where whole is the nearest integer. It is 0 from -127 down, and stops growing at 127.
template <class Power>
SB_INLINE F32 exp2_by(F32 x, const Power& power) {
  constexpr float kRound = 0x1.8p23f + 127;  // leaves the nearest integer, biased as an exponent, in the low bits
  x = splat(-127) > x ? splat(-127) : x;
  x = splat(127) < x ? splat(127) : x;
  const F32 rounded = x + kRound;
  return power(x - (rounded - kRound)) * F32(U32(rounded) << 23);
}
