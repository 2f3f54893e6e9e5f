// bf16 weights. A panel is [word][output], and a word is two consecutive weights of one output.

static_assert(kPanelOutputs == Lines::kOutputs);

SB_INLINE Lines lines_of(const PanelPair& pair) { return {pair.first, pair.gap, Lines::kBytes}; }

// Turns the panel's rows of `words` words each, a multiple of four, into lines.
void write_lines(const void* rows, size_t row_bytes, int words, std::byte* lines) {
  using Four = uint32_t __attribute__((vector_size(16)));
  const auto zip = [](Four a, Four b, Four& low, Four& high) SB_FLAT {
    low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  };
  for (int output = 0; output < kPanelOutputs; output += 4) {
    for (int word = 0; word < words; word += 4) {
      const std::byte* from = static_cast<const std::byte*>(rows) + output * row_bytes + 4 * word;
      Four zipped[4], turned[4];
      zip(load<Four>(from), load<Four>(from + 2 * row_bytes), zipped[0], zipped[1]);
      zip(load<Four>(from + row_bytes), load<Four>(from + 3 * row_bytes), zipped[2], zipped[3]);
      zip(zipped[0], zipped[2], turned[0], turned[1]);
      zip(zipped[1], zipped[3], turned[2], turned[3]);
      unrolled<4>([&](auto i) SB_FLAT { memcpy(lines + (word + i) * Lines::kBytes + 4 * output, &turned[i], 16); });
    }
  }
}

struct PlainWeights {
  // One row's inputs for a depth block.
  struct Inputs {
    Operand values[kDepthBlock];

    // For a pair that starts partway into the block.
    const Inputs* from(int column) const { return reinterpret_cast<const Inputs*>(values + column); }
  };

  static constexpr int kMostRows = kTileRows, kLeastTiles = 1;

  static constexpr size_t panel_bytes(int depth) { return depth * kPanelOutputs * sizeof(Bf16); }
  static int loop_steps(int depth) { return depth / 2; }

  static int write_panel(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>&) {
    write_lines(rows, stride * sizeof(Bf16), depth / 2, panel);
    return 0;
  }

  static constexpr int weight_offset(int column) { return column / 2 * Lines::kBytes + column % 2 * sizeof(Bf16); }

  static void read_row(const PanelPair& pair, int output, float* out) {
    for (int k = 0; k < pair.depth; ++k) out[k] = to_float(load<Bf16>(lines_of(pair).at(output) + weight_offset(k)));
  }

  static void prepare(const Bf16* in, int depth, Inputs& out) { to_operands(in, depth, out.values); }

  // Adds rows of inputs times the pair's outputs from `first` to sums whose rows are kGroupOutputs apart.
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void multiply(const Inputs* in, const PanelPair& pair, int first, float* sums,
                                         const Prefetch& wanted) {
    Prefetch ahead = wanted;
    Tile<kRows, kVectors> tile;
    tile.start(sums, kGroupOutputs);
    tile.template add<kDepthBlock>(reinterpret_cast<const Operand*>(in), lines_of(pair).from(first), pair.depth / 2,
                                   ahead);
    tile.finish(sums, kGroupOutputs);
  }
};
