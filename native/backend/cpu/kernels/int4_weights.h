// int4 weights, at 4.5 bits each. A weight is a level from -7 to 8, times a factor from -16 to 15 that 16 weights
// share, times the scale of its block. Level times factor fits a byte, so the products are int8's.
//
// Nothing is rotated: the largest inputs tend to meet tiny weights, which round to zero with little error, and a
// rotation would give those the error of the rest.
//
// The 16 weights of a factor are one half of each word of a set, so a factor is one 16-bit lane of a vector.

constexpr int kLeastLevel = -7, kMostLevel = 8, kMostFactor = 15, kFactorBits = 5;
constexpr int kBlockSets = kBlockWords / kSetWords;

// The factors and the scale of a block, in two words. Each half of the first has three factors, from its top. The
// second has the last two factors at its ends, and between them the top 22 bits of the scale.
struct Int4Header {
  static constexpr int kBytes = 2 * Lines::kBytes;

  SB_INLINE static F32 shortened(F32 scale) { return F32(U32(scale) & ~0x3ffu); }

  SB_INLINE static void write(const I32 (&factors)[kBlockSets][2], F32 scale, std::byte* to) {
    constexpr int kPlaces[kBlockSets][2] = {{11, 27}, {6, 22}, {1, 17}, {0, 27}};
    U32 words[] = {U32{}, U32(scale) >> kFactorBits};
    for (int set = 0; set < kBlockSets; ++set) {
      for (int half = 0; half < 2; ++half) words[set / 3] |= (U32(factors[set][half]) & 31) << kPlaces[set][half];
    }
    for (int i = 0; i < 2; ++i) memcpy(to + i * Lines::kBytes, &words[i], sizeof(U32));
  }

  SB_INLINE static F32 scale(const std::byte* header) {
    return shortened(F32(load<U32>(header + Lines::kBytes) << kFactorBits));
  }

  SB_INLINE static I16 factors(const std::byte* header, int set) {
    static constexpr uint16_t kToTop[kBlockSets][2] = {{1, 1}, {1 << 5, 1 << 5}, {1 << 10, 1 << 10}, {1 << 11, 1}};
    return I16(load<U16>(header + set / 3 * Lines::kBytes) * U16(splat_word(kToTop[set]))) >> (16 - kFactorBits);
  }
};

// Rounds one block of a vector of outputs. Each lane is an output, so nothing is summed across lanes.
class Int4Rounder {
 public:
  // `plain` is the block as PlainWeights holds it.
  explicit Int4Rounder(const std::byte* plain) : plain_(plain) {
    F32 largest{};
    for (int column = 0; column < kQuantBlock; ++column) largest = max(largest, magnitude(weight(column)));
    scale_ = Int4Header::shortened(largest * (1.0f / (kMostLevel * kMostFactor)));
    to_units_ = scale_ > 1e-30f ? 1 / scale_ : F32{};
  }

  void write(std::byte* stored) const {
    I32 factors[kBlockSets][2];
    for (int set = 0; set < kBlockSets; ++set) {
      U32 lines[kSetWords / 2] = {};
      for (int half = 0; half < 2; ++half) {
        F32 values[kShared];
        for (int i = 0; i < kShared; ++i) {
          values[i] = weight(block_column(set * kSetWords + i / 2, 2 * half + i % 2)) * to_units_;
        }
        const F32 factor = best_factor(values), inverse = 1 / factor;
        factors[set][half] = __builtin_convertvector(factor, I32);
        for (int i = 0; i < kShared; ++i) {
          const U32 nibble = U32(__builtin_convertvector(level(values[i], inverse), I32) - kLeastLevel);
          lines[i / 4] |= nibble << (16 * half + i % 2 * 8 + i / 2 % 2 * 4);
        }
      }
      for (int i = 0; i < kSetWords / 2; ++i) {
        memcpy(stored + Int4Header::kBytes + (set * kSetWords / 2 + i) * Lines::kBytes, &lines[i], sizeof(U32));
      }
    }
    Int4Header::write(factors, scale_, stored);
  }

 private:
  static constexpr int kShared = 2 * kSetWords;
  static constexpr float kRounder = 0x1.8p23f;

  SB_INLINE static F32 magnitude(F32 x) { return F32(U32(x) & 0x7fffffff); }
  SB_INLINE static F32 clamp(F32 x, float least, float most) { return max(splat(least), x < most ? x : splat(most)); }

  SB_INLINE static F32 level(F32 value, F32 inverse) {
    return clamp(fma(value, inverse, splat(kRounder)) - kRounder, kLeastLevel, kMostLevel);
  }

  SB_INLINE F32 weight(int column) const {
    const U32 words = load<U32>(plain_ + column / 2 * Lines::kBytes);
    return F32(column % 2 ? words & 0xffff0000 : words << 16);
  }

  // Tries the factors around the one that gives the largest value the top level.
  SB_INLINE static F32 best_factor(const F32 (&values)[kShared]) {
    F32 extreme{};
    for (const F32 value : values) extreme = magnitude(value) > magnitude(extreme) ? value : extreme;
    const F32 sign = extreme < 0 ? splat(-1) : splat(1);
    const F32 nearest = fma(magnitude(extreme), splat(1.0f / kMostLevel), splat(kRounder)) - kRounder;
    F32 best = sign, least_error = splat(kInfinity);
    for (const float offset : {0.f, -1.f, 1.f, 2.f}) {
      const F32 factor = clamp(sign * max(nearest + offset, splat(1)), -kMostFactor - 1, kMostFactor);
      const F32 inverse = 1 / factor;
      F32 error{};
      for (const F32 value : values) {
        const F32 miss = fma(level(value, inverse), factor, -value);
        error = fma(miss, miss, error);
      }
      best = error < least_error ? factor : best;
      least_error = error < least_error ? error : least_error;
    }
    return best;
  }

  const std::byte* plain_;
  F32 scale_, to_units_;
};

// With short sums the factors multiply each sum as it is widened, which is free. With long ones they multiply the
// levels. kExpanded is the same weights with a byte each, which many rows use from the caches.
template <class Quads, bool kExpanded = false>
struct Int4Weights : ByteWeights<Int4Weights<Quads, kExpanded>, Quads, !kExpanded> {
  static constexpr bool kScalesSums = Quads::kSumWords == kSetWords;
  static constexpr int kMostUnexpandedRows = (kScalesSums ? 3 : 1) * Int4Weights::kMostRows;
  using Expanded = Int4Weights<Quads, true>;

  struct Stored {
    std::byte header[Int4Header::kBytes];
    uint32_t words[kExpanded ? kBlockWords : kBlockWords / 2]
                  [kPanelOutputs];  // a pair of words as low and high nibbles
  };

  static int write_panel(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>& escapes) {
    for (int first = 0; first < depth; first += kQuantBlock, panel += sizeof(Stored)) {
      alignas(Lines::kBytes) std::byte plain[PlainWeights::panel_bytes(kQuantBlock)];
      const int count = std::min(kQuantBlock, depth - first);
      PlainWeights::write_panel(rows + first, stride, count, plain, escapes);
      std::fill(plain + PlainWeights::panel_bytes(count), std::end(plain), std::byte{});
      for (int output = 0; output < kPanelOutputs; output += kLanes) {
        Int4Rounder(plain + 4 * output).write(panel + 4 * output);
      }
    }
    return 0;
  }

  static void read_row(const PanelPair& pair, int output, float* out) {
    const int lane = output % kLanes;
    const std::byte* stored = lines_of(pair).at(output - lane);
    for (int first = 0; first < pair.depth; first += kQuantBlock, stored += sizeof(Stored)) {
      float values[kQuantBlock];
      for (int word = 0; word < kBlockWords; ++word) {
        const Bytes levels = Bytes(nibbles(stored, word / 2, word % 2));
        const I16 factors = Int4Header::factors(stored, word / kSetWords);
        for (int byte = 0; byte < 4; ++byte) {
          const int units = (levels[4 * lane + byte] + kLeastLevel) * factors[2 * lane + byte / 2];
          values[block_column(word, byte)] = static_cast<float>(units) * scale(stored)[lane];
        }
      }
      std::copy_n(values, std::min(kQuantBlock, pair.depth - first), out + first);
    }
  }

  static void prepare(const Bf16* in, int depth, ByteInputs<Quads>& out) { out.template prepare<false>(in, depth); }

  // Writes kOutputs outputs from `output`. They are the first of the expanded pair.
  template <int kOutputs>
  static PanelPair expand(const PanelPair& pair, int output, std::byte* to) {
    const PanelPair expanded{to, static_cast<ptrdiff_t>(Expanded::panel_bytes(pair.depth)), pair.depth, {}};
    for (int at = 0; at < kOutputs; at += kLanes) {
      const std::byte* stored = lines_of(pair).at(output + at);
      auto* line = const_cast<std::byte*>(lines_of(expanded).at(at));
      const auto put = [&](I32 words)
                           SB_FLAT { memcpy(std::exchange(line, line + Lines::kBytes), &words, sizeof words); };
      for (int first = 0; first < pair.depth; first += kQuantBlock, stored += sizeof(Stored)) {
        put(load<I32>(stored));
        put(load<I32>(stored + Lines::kBytes));
        for (int set = 0; set < kBlockSets; ++set) {
          const Set weights{stored, set};
          unrolled<kSetWords>([&](auto word) SB_FLAT { put(weights.word(word / 2, word % 2)); });
        }
      }
    }
    return expanded;
  }

  class Set {
   public:
    Set() = default;

    SB_INLINE Set(const std::byte* stored, int set) : stored_(stored), first_pair_(set * kSetWords / 2) {
      if constexpr (!kExpanded && !kScalesSums) {
        factors_ = U16(Int4Header::factors(stored, set));
        least_ = (128 - factors_ * uint16_t{-kLeastLevel}) * 0x101;
      }
    }

    SB_INLINE I32 word(int pair, int half) const {
      pair += first_pair_;
      if constexpr (kExpanded) return load<I32>(stored_ + Int4Header::kBytes + (2 * pair + half) * Lines::kBytes);
      if constexpr (kScalesSums) return I32(nibbles(stored_, pair, half));
      // Two bytes at once. With 128 added each ends within a byte, so whatever they carry or borrow cancels.
      return I32((nibbles(stored_, pair, half) * factors_ + least_) ^ (Quads::kOffset == 128 ? 0 : 0x8080));
    }

   private:
    const std::byte* stored_;
    int first_pair_;
    U16 factors_{}, least_{};
  };

  SB_INLINE static I32 finish(I32 sum, const std::byte* stored, int set) {
    if constexpr (kScalesSums) return Quads::finish(sum, Int4Header::factors(stored, set));
    return sum;
  }

  SB_INLINE static F32 scale(const std::byte* stored) { return Int4Header::scale(stored); }

 private:
  SB_INLINE static U16 nibbles(const std::byte* stored, int pair, int half) {
    return load<U16>(stored + Int4Header::kBytes + pair * Lines::kBytes) >> 4 * half & 0x0f0f;
  }
};
