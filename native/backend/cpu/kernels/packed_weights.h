// bf16 weights in twelve bits, without loss. Products have the same bits as with plain weights.
//
// A weight is its sign and the distance of its magnitude's bits above a base. Eleven bits of distance reach 16 binades
// down from an output's largest weight in the block, and the few weights below that escape.
//
// A panel is a line of bases and then its slabs. A slab holds four plain lines in three: the low bytes of two lines,
// those of the other two, and the nibbles that are left of all four. Nothing moves out of its 16 bytes of a line, so
// one shuffle joins a line's bytes again.

// Alternates bytes of `low` and `high`, from one half of each 16.
template <int kHalf, size_t... kByte>
SB_INLINE U16 zip_bytes(Bytes low, Bytes high, std::index_sequence<kByte...>) {
  return U16(__builtin_shufflevector(low, high,
                                     (kByte % 2 * sizeof(Bytes) + kByte / 16 * 16 + kHalf * 8 + kByte % 16 / 2)...));
}

// The inverse, for values below 256.
template <size_t... kByte>
SB_INLINE U32 unzip_bytes(U16 first, U16 second, std::index_sequence<kByte...>) {
  return U32(__builtin_shufflevector(Bytes(first), Bytes(second),
                                     (kByte / 8 % 2 * sizeof(Bytes) + kByte / 16 * 16 + kByte % 8 * 2)...));
}

SB_INLINE I16 larger(I16 a, I16 b) { return a > b ? a : b; }

struct PackedWeights {
  using Inputs = PlainWeights::Inputs;
  using Expanded = PlainWeights;
  using EachByte = std::make_index_sequence<sizeof(Bytes)>;

  static constexpr int kSlabWords = 4, kSlabColumns = 2 * kSlabWords, kSlabBytes = 3 * Lines::kBytes;
  static constexpr int16_t kReach = 0x7ff;
  static constexpr int kMostRows = kLanes == 16 ? kTileRows : kTileRows * 2 / 3;  // which leaves registers to decode in
  static constexpr int kMostUnexpandedRows = kMostRows, kLeastTiles = 1;

  static size_t panel_bytes(int depth) {
    return size_t{Lines::kBytes} * ceil_div(depth, kDepthBlock) + size_t{kSlabBytes} * (depth / kSlabColumns);
  }
  static int loop_steps(int depth) { return depth / 2; }

  static int write_panel(const Bf16* rows, int stride, int depth, std::byte* panel, std::vector<Escape>& escapes) {
    alignas(Lines::kBytes) std::byte plain[PlainWeights::panel_bytes(kDepthBlock)];
    PlainWeights::write_panel(rows, stride, depth, plain, escapes);
    const size_t before = escapes.size();
    for (int output = 0; output < kPanelOutputs; output += kLanes) {
      const I16 lowest = write_outputs(plain + 4 * output, depth, panel + 4 * output);
      for (int lane = 0; lane < kLanes; ++lane) {
        if (std::min(lowest[2 * lane], lowest[2 * lane + 1]) >= 0) continue;
        const int base = load<int16_t>(panel + 4 * (output + lane));
        for (int column = 0; column < depth; ++column) {
          const Bf16 weight = rows[(output + lane) * stride + column];
          if ((weight.bits & 0x7fff) >= base) continue;
          escapes.push_back({static_cast<uint16_t>(column * kPairOutputs + output + lane), weight});
        }
      }
    }
    return static_cast<int>(escapes.size() - before);
  }

  // Writes columns [first, end), whole slabs, of kOutputs outputs from `output`. They are the first of the plain pair.
  template <int kOutputs>
  static PanelPair expand(const PanelPair& pair, int output, int first, int end, std::byte* to) {
    constexpr int kTogether = std::min(kOutputs, kPanelOutputs);
    const PanelPair plain{to, static_cast<ptrdiff_t>(PlainWeights::panel_bytes(end - first)), end - first, {}};
    const auto place = [&](int at) { return const_cast<std::byte*>(lines_of(plain).at(at)); };
    for (int at = 0; at < kOutputs; at += kTogether) {
      const std::byte* const line = lines_of(pair).at(output + at);
      U16 bases[kTogether / kLanes];
      memcpy(bases, line, sizeof bases);
      const std::byte* slab = line + slab_offset(first);
      for (std::byte *lines = place(at), *last = lines + plain.gap; lines != last; slab += kSlabBytes) {
        U32 words[kSlabWords][kTogether / kLanes];
        unrolled<kTogether / kLanes>([&](auto v) SB_FLAT {
          unrolled<kSlabWords>([&](auto i) SB_FLAT { words[i][v] = decode<i>(slab + v * sizeof(U32), bases[v]); });
        });
        unrolled<kSlabWords>([&](auto i) SB_FLAT {
          unrolled<kTogether / kLanes>([&](auto v)
                                           SB_FLAT { memcpy(lines + v * sizeof(U32), &words[i][v], sizeof(U32)); });
          lines += Lines::kBytes;
        });
      }
    }
    for (const Escape escape : pair.escapes) {
      if (escape.column() < first || escape.column() >= end || !among<kOutputs>(escape, output)) continue;
      memcpy(place(escape.output() - output) + PlainWeights::weight_offset(escape.column() - first), &escape.weight,
             sizeof(Bf16));
    }
    return plain;
  }

  template <int kOutputs>
  SB_INLINE static PanelPair expand(const PanelPair& pair, int output, std::byte* to) {
    return expand<kOutputs>(pair, output, 0, pair.depth, to);
  }

  static void read_row(const PanelPair& pair, int output, float* out) {
    alignas(Lines::kBytes) std::byte plain[PlainWeights::panel_bytes(kDepthBlock)];
    PlainWeights::read_row(expand<kLanes>(pair, output / kLanes * kLanes, plain), output % kLanes, out);
  }

  static void prepare(const Bf16* in, int depth, Inputs& out) { PlainWeights::prepare(in, depth, out); }

  // Decodes in registers, except for the slabs that have an escape.
  template <int kRows, int kVectors>
  static void multiply(const Inputs* in, const PanelPair& pair, int first, float* sums, const Prefetch& wanted) {
    Prefetch ahead = wanted;
    const auto add_slabs = [&](int from, int end) {
      if (from < end)
        multiply_slabs<kRows, kVectors>(in->from(from)->values, lines_of(pair).from(first), from, end, sums, ahead);
    };
    int done = 0;
    for (const Escape escape : pair.escapes) {
      const int column = escape.column() / kSlabColumns * kSlabColumns;
      if (column < done || !among<kVectors * kLanes>(escape, first)) continue;
      add_slabs(done, column);
      done = column + kSlabColumns;
      alignas(Lines::kBytes) std::byte plain[2 * PlainWeights::panel_bytes(kSlabColumns)];
      PlainWeights::multiply<kRows, kVectors>(
          in->from(column), expand<kVectors * kLanes>(pair, first, column, done, plain), 0, sums, ahead);
    }
    add_slabs(done, pair.depth);
  }

 private:
  template <int kOutputs>
  static bool among(Escape escape, int first_output) {
    return escape.output() >= first_output && escape.output() < first_output + kOutputs;
  }

  static constexpr int slab_offset(int column) { return Lines::kBytes + column / kSlabColumns * kSlabBytes; }

  // The nibbles of the first two lines lie in place in their bytes, and turning a word by four bits puts the rest
  // there.
  template <int kWord>
  SB_INLINE static U32 decode(const std::byte* slab, U16 bases) {
    U32 nibbles = load<U32>(slab + 2 * Lines::kBytes);
    if constexpr (kWord >= 2) nibbles = nibbles << 4 | nibbles >> 28;
    const Bytes low = load<Bytes>(slab + kWord / 2 * Lines::kBytes);
    return U32(zip_bytes<kWord % 2>(low, Bytes(nibbles & 0x87878787), EachByte()) + bases);
  }

  // Packs one vector of outputs. Returns the lowest distances from the base, which are negative for escapes.
  SB_INLINE static I16 write_outputs(const std::byte* plain, int depth, std::byte* panel) {
    I16 base = I16{} + kReach, lowest{};
    for (int word = 0; word < depth / 2; ++word) base = larger(base, load<I16>(plain + word * Lines::kBytes) & 0x7fff);
    base = larger(base, I16(U32(base) << 16 | U32(base) >> 16)) - kReach;
    memcpy(panel, &base, sizeof base);
    for (int column = 0; column < depth; column += kSlabColumns, plain += kSlabWords * Lines::kBytes) {
      U16 codes[kSlabWords];
      unrolled<kSlabWords>([&](auto i) SB_FLAT {
        const I16 weights = load<I16>(plain + i * Lines::kBytes), distance = (weights & 0x7fff) - base;
        lowest = distance < lowest ? distance : lowest;
        codes[i] = (U16(weights) & 0x8000) | (U16(distance) & kReach);
      });
      const U32 later = unzip_bytes(codes[2] >> 8, codes[3] >> 8, EachByte());
      const U32 lines[] = {unzip_bytes(codes[0], codes[1], EachByte()), unzip_bytes(codes[2], codes[3], EachByte()),
                           unzip_bytes(codes[0] >> 8, codes[1] >> 8, EachByte()) | later >> 4 | later << 28};
      unrolled<3>([&](auto i)
                      SB_FLAT { memcpy(panel + slab_offset(column) + i * Lines::kBytes, &lines[i], sizeof(U32)); });
    }
    return lowest;
  }

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void multiply_slabs(const Operand* in, Lines bases, int first, int end, float* sums,
                                               Prefetch& shared_ahead) {
    Prefetch ahead = shared_ahead;
    Tile<kRows, 2> tiles[kVectors / 2];  // decoding more vectors at once would take the sums' registers
    unrolled<kVectors / 2>([&](auto i) SB_FLAT { tiles[i].start(sums + 2 * kLanes * i, kGroupOutputs); });
    Lines slab{bases.first + slab_offset(first), bases.gap, 0};
    SB_PRAGMA(GCC unroll 1)
    for (const Operand* last = in + (end - first); in != last; in += kSlabColumns, slab.first += kSlabBytes) {
      unrolled<kSlabWords>([&](auto word) SB_FLAT {
        ahead.template step<kVectors * kLanes>();
        unrolled<kVectors / 2>([&](auto i) SB_FLAT {
          U32 words[2];
          unrolled<2>([&](auto v) SB_FLAT {
            words[v] = decode<word>(slab.at((2 * i + v) * kLanes), load<U16>(bases.at((2 * i + v) * kLanes)));
          });
          unrolled<kPairSteps>([&](auto step) SB_FLAT {
            tiles[i].template add_step<kDepthBlock>(in + 2 * word, step, [&](auto v) SB_FLAT { return words[v]; });
          });
          if constexpr (kRows * kVectors > 4) asm volatile("" : "+r"(slab.first), "+r"(bases.first), "+r"(in));
        });
        if constexpr (word % 2 == 1) asm volatile("" : "+r"(slab.first), "+r"(bases.first));
      });
    }
    unrolled<kVectors / 2>([&](auto i) SB_FLAT { tiles[i].finish(sums + 2 * kLanes * i, kGroupOutputs); });
    shared_ahead = ahead;
  }
};
