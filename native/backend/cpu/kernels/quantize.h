// Blocks of 8-bit values. Rotating both weights and inputs first leaves their product as it was, and spreads an outlier
// over its whole block.

constexpr int kQuantBlock = 128, kBlockWords = kQuantBlock / 4;  // the shortest

// Blocks are kLongest long, but for a row's last: that is the shortest power of two that holds the `left` values.
template <int kLongest>
constexpr int block_size(int left) {
  return std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(left))), kQuantBlock, kLongest);
}

// Calls body(first column, size as a constant) for each block.
template <int kLongest, class Body>
SB_INLINE void for_each_block(int depth, const Body& body) {
  for (int first = 0; first < depth; first += kLongest) {
    unrolled<std::bit_width(unsigned{kLongest / kQuantBlock})>([&](auto doublings) SB_FLAT {
      constexpr std::integral_constant<int, kQuantBlock << doublings> kSize;
      if (block_size<kLongest>(depth - first) == kSize) body(first, kSize);
    });
  }
}

// Where a byte of a block's word comes from: byte i from vector i of four, so that nothing is shuffled.
constexpr int block_column(int word, int byte) { return (word / kLanes * 4 + byte) * kLanes + word % kLanes; }

template <int kSize, bool kRotated>
class Block {
 public:
  // Takes the first of `count` values, or pads them with zeros.
  SB_INLINE Block(const Bf16* in, int count) {
    Bf16 padded[kSize];
    if (count < kSize) {
      std::fill(std::copy_n(in, count, padded), padded + kSize, Bf16{});
      in = padded;
    }
    rotate([&](int i) SB_FLAT { return signed_for(i, load(in + i * kLanes)); });
  }

  // The inverse of all that is done here. Word i is `words[i * stride]`.
  static void restore(const uint32_t* words, int stride, int offset, float scale, int count, float* out) {
    Block block;
    block.rotate([&](int i) SB_FLAT {
      F32 vector;
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint32_t byte = words[(i / 4 * kLanes + lane) * stride] >> i % 4 * 8;
        vector[lane] = static_cast<int8_t>(byte - offset) * (scale * rotation_scale());
      }
      return vector;
    });
    for (int i = 0; i < kVectors; ++i) block.vectors_[i] = signed_for(i, block.vectors_[i]);
    memcpy(out, block.vectors_, std::min(count, kSize) * sizeof(float));
  }

  // Magnitudes order as their bits do, and NaN comes last and spreads through the scale.
  SB_INLINE float largest() const {
    I32 bits[4] = {};
    SB_UNROLL
    for (int i = 0; i < kVectors; ++i) bits[i % 4] = max(I32(vectors_[i]) & 0x7fffffff, bits[i % 4]);
    return std::bit_cast<float>(max_lanes(max(max(bits[0], bits[1]), max(bits[2], bits[3]))));
  }

  // The least step that leaves no value above `most` steps, nor any set that a short sum takes above its length.
  template <class Quads>
  SB_INLINE float step(int most) const {
    const float step = largest() / static_cast<float>(most);
    if constexpr (Quads::kLongestSet == 0) return step;
    const float to_steps = inverse(step);
    float squares = Quads::kLongestSet * Quads::kLongestSet;
    for (int set = 0; set < 2 * sums<Quads>(); ++set) {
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
    return step * rotation_scale();
  }

  template <class Quads>
  static constexpr int sums() {
    return ceil_div(kSize / 4, Quads::kSumWords);
  }

  // Set 2 * sum + half is the values in that half of each word of that sum.
  template <class Quads, class Term>
  SB_INLINE float sum_set(int set, const Term& term) const {
    constexpr int kSumVectors = kVectors / sums<Quads>();
    const F32* vectors = vectors_ + set / 2 * kSumVectors + set % 2 * 2;
    F32 total = term(vectors[0]) + term(vectors[1]);
    for (int i = 4; i < kSumVectors; i += 4) total += term(vectors[i]) + term(vectors[i + 1]);
    return sum_lanes(total);
  }

 private:
  static constexpr int kVectors = kSize / kLanes;

  Block() = default;
  SB_INLINE static float rotation_scale() { return kRotated ? 1 / std::sqrt(float{kSize}) : 1; }
  SB_INLINE static float inverse(float step) { return step > 1e-30f ? 1 / step : 0; }

  // Four heads that share their values have like outputs, which the transform would pile onto a quarter of the block.
  // With one of them negated it spreads them evenly.
  SB_INLINE static F32 signed_for(int index, F32 vector) {
    return index * kLanes >= 3 * kQuantBlock ? -vector : vector;
  }

  // The Walsh-Hadamard transform, which times rotation_scale() is its own inverse.
  template <class VectorAt>
  SB_INLINE void rotate(const VectorAt& vector_at) {
    SB_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      F32 vector = vector_at(i);
      unrolled<kRotated ? std::countr_zero(unsigned{kLanes}) : 0>([&](auto stage) SB_FLAT {
        constexpr int kApart = 1 << stage;
        const F32 signs = (__builtin_convertvector(lane_numbers(), I32) & kApart) == 0 ? splat(1) : splat(-1);
        vector = fma(vector, signs, swap_lanes<kApart>(vector, std::make_index_sequence<kLanes>()));
      });
      vectors_[i] = vector;
    }
    unrolled<kRotated ? std::countr_zero(unsigned{kVectors}) : 0>([&](auto stage) SB_FLAT {
      constexpr int kApart = 1 << stage;
      SB_UNROLL
      for (int pair = 0; pair < kVectors / 2; ++pair) {
        const int i = pair + (pair & -kApart);
        const F32 low = vectors_[i], high = vectors_[i + kApart];
        vectors_[i] = low + high;
        vectors_[i + kApart] = low - high;
      }
    });
  }

  F32 vectors_[kVectors];
};
