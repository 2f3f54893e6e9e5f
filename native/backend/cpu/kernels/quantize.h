// Blocks of 8-bit values. Rotating both weights and inputs first leaves their product as it was, and spreads an outlier
// over its whole block.

constexpr int kQuantBlock = 128, kBlockWords = kQuantBlock / 4;

// Where a byte of a block's word comes from: byte i from vector i of four, so that nothing is shuffled.
constexpr int block_column(int word, int byte) { return (word / kLanes * 4 + byte) * kLanes + word % kLanes; }

template <bool kRotated>
class Block {
 public:
  // Pads up to kQuantBlock values with zeros.
  SB_INLINE Block(const Bf16* in, int count) {
    Bf16 padded[kQuantBlock];
    if (count < kQuantBlock) {
      std::fill(std::copy_n(in, count, padded), padded + kQuantBlock, Bf16{});
      in = padded;
    }
    for (int i = 0; i < kVectors; ++i) vectors_[i] = load(in + i * kLanes);
    rotate();
  }

  // The inverse of all that is done here. Word i is `words[i * stride]`.
  static void restore(const uint32_t* words, int stride, int offset, float scale, int count, float* out) {
    Block block;
    for (int i = 0; i < kVectors; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint32_t byte = words[(i / 4 * kLanes + lane) * stride] >> i % 4 * 8;
        block.vectors_[i][lane] = static_cast<int8_t>(byte - offset) * (scale * kRotationScale);
      }
    }
    block.rotate();
    memcpy(out, block.vectors_, count * sizeof(float));
  }

  // Magnitudes order as their bits do, and NaN comes last and spreads through the scale.
  SB_INLINE float largest() const {
    I32 bits{};
    for (const F32 vector : vectors_) bits = max(I32(vector) & 0x7fffffff, bits);
    return std::bit_cast<float>(max_lanes(bits));
  }

  // The least step that leaves no value above `most` steps, nor any set that a short sum takes above its length.
  template <class Quads>
  SB_INLINE float step(int most) const {
    const float step = largest() / static_cast<float>(most);
    if constexpr (Quads::kLongestSet == 0) return step;
    const float to_steps = inverse(step);
    float squares = Quads::kLongestSet * Quads::kLongestSet;
    for (int set = 0; set < 2 * kBlockWords / Quads::kSumWords; ++set) {
      squares = std::max(squares, sum_set<Quads>(set, [&](F32 x) SB_FLAT { return x * to_steps * (x * to_steps); }));
    }
    return step * (std::sqrt(squares) / Quads::kLongestSet);
  }

  // Rounds to whole steps, in place and into `words` with `offset` added. Returns what a step is worth.
  SB_INLINE float round(float step, int offset, void* words) {
    const F32 to_steps = splat(inverse(step));
    const F32 rounder = splat(0x1.8p23f + static_cast<float>(offset));  // leaves the nearest integer in the low bits
    for (int first = 0; first < kVectors; first += 4) {
      U32 bytes{};
      unrolled<4>([&](auto byte) SB_FLAT {
        const F32 rounded = fma(vectors_[first + byte], to_steps, rounder);
        vectors_[first + byte] = rounded - rounder;
        bytes |= (U32(rounded) & 0xff) << 8 * byte;
      });
      memcpy(static_cast<std::byte*>(words) + first * kLanes, &bytes, sizeof bytes);
    }
    return step * kRotationScale;
  }

  // Set 2 * sum + half is the values in that half of each word of that sum.
  template <class Quads, class Term>
  SB_INLINE float sum_set(int set, const Term& term) const {
    constexpr int kSumVectors = 4 * Quads::kSumWords / kLanes;
    const F32* vectors = vectors_ + set / 2 * kSumVectors + set % 2 * 2;
    F32 total = term(vectors[0]) + term(vectors[1]);
    for (int i = 4; i < kSumVectors; i += 4) total += term(vectors[i]) + term(vectors[i + 1]);
    return sum_lanes(total);
  }

 private:
  static constexpr int kVectors = kQuantBlock / kLanes;
  static constexpr float kRotationScale = kRotated ? 0.0883883476f : 1;  // 1 / √kQuantBlock

  Block() = default;
  SB_INLINE static float inverse(float step) { return step > 1e-30f ? 1 / step : 0; }

  // The Walsh-Hadamard transform, which times kRotationScale is its own inverse.
  SB_INLINE void rotate() {
    unrolled<kRotated ? std::countr_zero(unsigned{kQuantBlock}) : 0>([&](auto stage) SB_FLAT {
      constexpr int kDistance = 1 << stage;
      if constexpr (kDistance < kLanes) {
        const F32 signs = (__builtin_convertvector(lane_numbers(), I32) & kDistance) == 0 ? splat(1) : splat(-1);
        for (F32& vector : vectors_) {
          vector = fma(vector, signs, swap_lanes<kDistance>(vector, std::make_index_sequence<kLanes>()));
        }
      } else {
        SB_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          if (i & kDistance / kLanes) continue;
          const F32 low = vectors_[i], high = vectors_[i + kDistance / kLanes];
          vectors_[i] = low + high;
          vectors_[i + kDistance / kLanes] = low - high;
        }
      }
    });
  }

  F32 vectors_[kVectors];
};
