// int8 weights. Inputs are rotated and quantised as the weights are, so that the products are integer ones.

template <class Quads>
struct Int8Weights : ByteWeights<Int8Weights<Quads>, Quads> {
  static constexpr int kBlock = Quads::kLongestBlock;

  struct Stored {
    float scales[kPanelOutputs];
    uint32_t words[kBlock / 4][kPanelOutputs];
  };

  // A block fits badly if short sums cost it over a bit, as they do when one weight dwarfs the rest.
  static int write_panel(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>&) {
    int misfits = 0;
    for_each_block<kBlock>(depth, [&](int first, auto size) SB_FLAT {
      Stored* stored = reinterpret_cast<Stored*>(panel) + first / kBlock;
      uint32_t words[kPanelOutputs][size / 4];
      for (int output = 0; output < kPanelOutputs; ++output) {
        Block<size, true> block(rows + output * stride + first, depth - first);
        const float step = block.template step<Quads>(Quads::kMostWeight);
        if (Quads::kLongestSet != 0 && step > 2 * block.largest() / LongQuads<kBlock>::kMostWeight) {
          misfits += std::min(kBlock, depth - first);
        }
        stored->scales[output] = block.round(step, Quads::kOffset, words[output]);
      }
      write_lines(words, sizeof words[0], size / 4, reinterpret_cast<std::byte*>(stored->words));
    });
    return misfits;
  }

  static void read_row(const PanelPair& pair, int output, float* out) {
    const auto* panel = reinterpret_cast<const Stored*>(pair.first + output / kPanelOutputs * pair.gap);
    output %= kPanelOutputs;
    for_each_block<kBlock>(pair.depth, [&](int first, auto size) SB_FLAT {
      const Stored* stored = panel + first / kBlock;
      Block<size, true>::restore(&stored->words[0][output], kPanelOutputs, Quads::kOffset, stored->scales[output],
                                 pair.depth - first, out + first);
    });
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
