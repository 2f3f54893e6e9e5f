// int8 weights. Inputs are quantised as the weights are, so that the products are integer ones.

// A block's products, summed in 32 bits.
struct LongQuads {
  static constexpr int kOffset = kWeightOffset, kMostWeight = 127, kMostInput = kLargestInput;
  static constexpr int kSumWords = kBlockWords;
  static constexpr float kLongestSet = 0;  // no limit

  SB_INLINE static I32 dot(I32 sum, I32 weights, I32 inputs) { return dot_quads(sum, weights, inputs); }
  SB_INLINE static I32 finish(I32 sum) { return sum; }
  static uint32_t start(int low_half, int high_half) { return low_half + high_half; }
};

template <class Quads>
struct Int8Weights {
  static constexpr int kBlocks = kDepthBlock / kQuantBlock, kSums = kBlockWords / Quads::kSumWords;
  static constexpr int kMostRows = kTileRows;

  // A panel is a series of these.
  struct Stored {
    float scales[kPanelOutputs];
    uint32_t words[kSums][Quads::kSumWords][kPanelOutputs];
  };

  struct Inputs {
    int8_t values[kBlocks][kSums][4 * Quads::kSumWords];
    float scales[kBlocks];
    uint32_t starts[kBlocks][kSums];  // of the integer sums, to cancel the weights' offset
  };

  struct Products {
    using Input = int8_t;
    using Sum = I32;
    static constexpr int kPerWord = 4, kSteps = 1;
    SB_INLINE static Sum unpack(U32 words, int, bool) { return I32(words); }
    SB_INLINE static Sum multiply(Sum sum, const Input* in, Sum weights, int) {
      return Quads::dot(sum, weights, splat_word(in));
    }
  };

  static size_t panel_bytes(int depth) { return ceil_div(depth, kQuantBlock) * sizeof(Stored); }
  static int loop_steps(int depth) { return round_up(depth, kQuantBlock) / 4; }

  // A block fits badly if short sums cost it over a bit, as they do when one weight dwarfs the rest.
  static int write_panel(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>&) {
    int misfits = 0;
    auto* stored = reinterpret_cast<Stored*>(panel);
    for (int first = 0; first < depth; first += kQuantBlock, ++stored) {
      const int count = std::min(kQuantBlock, depth - first);
      uint32_t words[kPanelOutputs][kBlockWords];
      for (int output = 0; output < kPanelOutputs; ++output) {
        Block block(rows + output * stride + first, count);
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
      Block::restore(&stored->words[0][0][output], kPanelOutputs, Quads::kOffset, stored->scales[output],
                     std::min(kQuantBlock, pair.depth - first), out + first);
    }
  }

  static void prepare(const Bf16* in, int depth, Inputs& out) {
    for (int index = 0; index * kQuantBlock < depth; ++index, in += kQuantBlock) {
      Block block(in, std::min(kQuantBlock, depth - index * kQuantBlock));
      out.scales[index] = block.round(block.step<Quads>(Quads::kMostInput), 0, out.values[index]);
      const auto cancelling = [&](int set) SB_FLAT {
        const float total = block.sum_set<Quads>(set, [&](F32 x) SB_FLAT { return x; });
        return std::isfinite(total) ? -Quads::kOffset * static_cast<int>(total) : 0;
      };
      for (int sum = 0; Quads::kOffset != 0 && sum < kSums; ++sum) {
        out.starts[index][sum] = Quads::start(cancelling(2 * sum), cancelling(2 * sum + 1));
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void multiply(const Inputs* in, const PanelPair& pair, int first, float* sums,
                                         Prefetch ahead) {
    const Lines panels = lines_of(pair).from(first);
    for (int block = 0; block * kQuantBlock < pair.depth; ++block) {
      const Lines scales{panels.first + block * sizeof(Stored), panels.gap, 0};
      Tile<kRows, kVectors, Products> tile, totals;
      unrolled<kSums>([&](auto sum) SB_FLAT {
        const Lines words{scales.first + offsetof(Stored, words) + sum * sizeof(Stored::words[0]), panels.gap,
                          Lines::kBytes};
        tile.for_each([&](I32& dot, int row, int)
                          SB_FLAT { dot = Quads::kOffset ? splat_word(&in[row].starts[block][sum]) : I32{}; });
        tile.template add<sizeof(Inputs)>(in->values[block][sum], words, Quads::kSumWords, ahead);
        totals.for_each([&](I32& total, int row, int column) SB_FLAT {
          const I32 dot = Quads::finish(tile.sums[row][column / kLanes]);
          total = sum == 0 ? dot : dot + total;
        });
      });
      totals.for_each([&](I32 dot, int row, int column) SB_FLAT {
        float* sum = sums + row * kGroupOutputs + column;
        const F32 scale = load<F32>(scales.at(column)) * in[row].scales[block];
        store(sum, fma(__builtin_convertvector(dot, F32), scale, load(sum)));
      });
      asm volatile("" : "+r"(sums));  // or GCC keeps a second copy of them on the stack
    }
  }
};
