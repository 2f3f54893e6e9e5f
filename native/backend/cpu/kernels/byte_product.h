// Products of 8-bit inputs and integer weights, a block at a time. int8 and int4 differ only in how weights are read.

constexpr int kSetWords = 8;  // the words of a block that share int4's factors, and AVX2's 16-bit sums

// A block's products, summed in 32 bits. Other kinds of Quads are a target's own.
template <int kBlock = kQuantBlock>
struct LongQuads {
  static constexpr int kOffset = kWeightOffset, kMostWeight = 127, kMostInput = kLargestInput;
  static constexpr int kLongestBlock = kBlock, kSumWords = kBlock / 4;
  static constexpr float kLongestSet = 0;  // no limit

  SB_INLINE static I32 dot(I32 sum, I32 weights, I32 inputs) { return dot_quads(sum, weights, inputs); }
  SB_INLINE static I32 finish(I32 sum) { return sum; }
  static uint32_t start(int low_half, int high_half) { return low_half + high_half; }
};

// One row's inputs for a depth block.
template <class Quads>
struct ByteInputs {
  static constexpr int kBlock = Quads::kLongestBlock, kBlocks = kDepthBlock / kBlock;
  static constexpr int kSums = kBlock / 4 / Quads::kSumWords;

  int8_t values[kBlocks][kBlock];
  float scales[kBlocks];
  uint32_t starts[kBlocks][kSums];  // of the integer sums, to cancel the weights' offset

  template <bool kRotated>
  SB_INLINE void prepare(const Bf16* in, int depth) {
    for_each_block<kBlock>(depth, [&](int first, auto size) SB_FLAT {
      const int index = first / kBlock;
      Block<size, kRotated> block(in + first, depth - first);
      scales[index] = block.round(block.template step<Quads>(Quads::kMostInput), 0, values[index]);
      const auto cancelling = [&](int set) SB_FLAT {
        const float total = block.template sum_set<Quads>(set, [&](F32 x) SB_FLAT { return x; });
        return std::isfinite(total) ? -Quads::kOffset * static_cast<int>(total) : 0;
      };
      for (int sum = 0; Quads::kOffset != 0 && sum < kSums; ++sum) {
        starts[index][sum] = Quads::start(cancelling(2 * sum), cancelling(2 * sum + 1));
      }
    });
  }
};

template <class Quads>
struct QuadProducts {
  using Input = int8_t;
  using Sum = I32;
  SB_INLINE static Sum unpack(I32 words, int, bool) { return words; }
  SB_INLINE static Sum multiply(Sum sum, const Input* in, Sum weights, int) {
    return Quads::dot(sum, weights, splat_word(in));
  }
};

// A panel is a series of Weights::Stored. Given a vector of outputs in one, Weights has:
//   Set(stored, set), whose word(pair, half) is word 2 * pair + half of that set
//   finish(sum, stored, set), in 32 bits, and scale(stored)
template <class Weights, int kRows, int kVectors>
[[gnu::noinline]] void multiply_bytes(const typename Weights::Inputs* in, const PanelPair& pair, int first, float* sums,
                                      const Prefetch& wanted) {
  Prefetch ahead = wanted;
  using Quads = typename Weights::Quads;
  constexpr int kBlock = Quads::kLongestBlock;
  Lines stored = lines_of(pair).from(first);
  Tile<kRows, kVectors> held;
  if constexpr (Weights::kHoldsSums) held.start(sums, kGroupOutputs);
  for (int block = 0; block * kBlock < pair.depth; ++block, stored.first += sizeof(typename Weights::Stored)) {
    const int sum_sets = block_size<kBlock>(pair.depth - block * kBlock) / (4 * kSetWords * Weights::Inputs::kSums);
    Tile<kRows, kVectors, QuadProducts<Quads>> tile, totals;
    unrolled<Weights::Inputs::kSums>([&](auto sum) SB_FLAT {
      tile.for_each([&](I32& dot, int row, int)
                        SB_FLAT { dot = Quads::kOffset ? splat_word(&in[row].starts[block][sum]) : I32{}; });
      SB_PRAGMA(GCC unroll 1)
      for (int set = sum * sum_sets, end = set + sum_sets; set < end; ++set) {
        typename Weights::Set weights[kVectors];
        unrolled<kVectors>([&](auto v) SB_FLAT { weights[v] = {stored.at(v * kLanes), set}; });
        SB_PRAGMA(GCC unroll 1)  // any longer, and Zen 3 loses a sixth
        for (int words = 0; words < kSetWords / 2; ++words) {
          unrolled<2>([&](auto half) SB_FLAT {
            ahead.template step<kVectors * kLanes>();
            tile.template add_step<sizeof *in>(in->values[block] + 4 * (set * kSetWords + 2 * words + half), 0,
                                               [&](auto v) SB_FLAT { return weights[v].word(words, half); });
          });
        }
      }
      totals.for_each([&](I32& total, int row, int column) SB_FLAT {
        const I32 dot = Weights::finish(tile.sums[row][column / kLanes], stored.at(column), sum);
        total = sum == 0 ? dot : dot + total;
      });
    });
    // Loaded once here, since for all that GCC knows each store could change them.
    F32 weight_scales[kVectors], input_scale;
    unrolled<kVectors>([&](auto v) SB_FLAT { weight_scales[v] = Weights::scale(stored.at(v * kLanes)); });
    totals.for_each([&](I32 dot, int row, int column) SB_FLAT {
      if (column == 0) input_scale = splat(in[row].scales[block]);
      const F32 product = __builtin_convertvector(dot, F32), scale = weight_scales[column / kLanes] * input_scale;
      if constexpr (Weights::kHoldsSums) {
        held.sums[row][column / kLanes] = fma(product, scale, held.sums[row][column / kLanes]);
      } else {
        float* sum = sums + row * kGroupOutputs + column;
        store(sum, fma(product, scale, load(sum)));
      }
    });
    asm volatile("" : "+r"(sums));  // or GCC keeps a second copy of them on the stack
  }
  if constexpr (Weights::kHoldsSums) held.finish(sums, kGroupOutputs);
}

// What the formats that it serves have in common.
template <class Weights, class QuadsUsed, bool kDecodes = false>
struct ByteWeights {
  // With AVX-512 a tile of half the height still keeps the multipliers busy, and leaves registers for its float sums.
  // Decoding takes registers too, and a tile of one block touches those sums only once.
  static constexpr bool kHoldsSums = kLanes == 16 && !kDecodes && QuadsUsed::kLongestBlock < kDepthBlock;
  static constexpr int kMostRows = kHoldsSums ? kTileRows / 2 : kDecodes ? kTileRows * 2 / 3 : kTileRows;
  // A tile that is alone asks for a whole line on each of its short steps, and gets up to an eighth less from memory.
  static constexpr int kLeastTiles = kLanes == 16 && !kDecodes ? 2 : 1;

  static constexpr int kBlock = QuadsUsed::kLongestBlock;

  using Quads = QuadsUsed;
  using Inputs = ByteInputs<Quads>;

  static int padded(int depth) {
    const int whole = (depth - 1) / kBlock * kBlock;
    return whole + block_size<kBlock>(depth - whole);
  }

  // A last block that is short lacks some words at its end.
  static size_t panel_bytes(int depth) {
    return ceil_div(depth, kBlock) * sizeof(typename Weights::Stored) -
           (round_up(depth, kBlock) - padded(depth)) * kPanelOutputs;
  }

  static int loop_steps(int depth) { return padded(depth) / 4; }

  template <int kRows, int kVectors>
  SB_INLINE static void multiply(const Inputs* in, const PanelPair& pair, int first, float* sums,
                                 const Prefetch& ahead) {
    multiply_bytes<Weights, kRows, kVectors>(in, pair, first, sums, ahead);
  }
};
