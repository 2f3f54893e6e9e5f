// int8 weights. Inputs are rotated and quantised as the weights are, so that the products are integer ones.

template <class Quads>
struct Int8Weights : ByteWeights<Int8Weights<Quads>, Quads> {
  struct Stored {
    float scales[kPanelOutputs];
    uint32_t words[kBlockWords][kPanelOutputs];
  };

  // A block fits badly if short sums cost it over a bit, as they do when one weight dwarfs the rest.
  static int write_panel(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>&) {
    int misfits = 0;
    auto* stored = reinterpret_cast<Stored*>(panel);
    for (int first = 0; first < depth; first += kQuantBlock, ++stored) {
      const int count = std::min(kQuantBlock, depth - first);
      uint32_t words[kPanelOutputs][kBlockWords];
      for (int output = 0; output < kPanelOutputs; ++output) {
        Block<true> block(rows + output * stride + first, count);
        const float step = block.step<Quads>(Quads::kMostWeight);
        if (Quads::kLongestSet != 0 && step > 2 * block.step<LongQuads>(LongQuads::kMostWeight)) misfits += count;
        stored->scales[output] = block.round(step, Quads::kOffset, words[output]);
      }
      write_lines(words, sizeof words[0], kBlockWords, reinterpret_cast<std::byte*>(stored->words));
    }
    return misfits;
  }

  static void read_row(const PanelPair& pair, int output, float* out) {
    const auto* stored = reinterpret_cast<const Stored*>(pair.first + output / kPanelOutputs * pair.gap);
    output %= kPanelOutputs;
    for (int first = 0; first < pair.depth; first += kQuantBlock, ++stored) {
      Block<true>::restore(&stored->words[0][output], kPanelOutputs, Quads::kOffset, stored->scales[output],
                           std::min(kQuantBlock, pair.depth - first), out + first);
    }
  }

  static void prepare(const Bf16* in, int depth, ByteInputs<Quads>& out) { out.template prepare<true>(in, depth); }

  struct Set {
    const std::byte* stored;
    int set;

    SB_INLINE I32 word(int pair, int half) const {
      return load<I32>(stored + offsetof(Stored, words) + (set * kSetWords + 2 * pair + half) * Lines::kBytes);
    }
  };

  SB_INLINE static I32 finish(I32 sum, const std::byte*, int) { return Quads::finish(sum); }
  SB_INLINE static F32 scale(const std::byte* stored) { return load<F32>(stored); }
};
