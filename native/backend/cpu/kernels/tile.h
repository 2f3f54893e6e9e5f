// The register tile under every product: linear layers, attention scores and attention values.
// Each output is summed in one lane, in order, so no result depends on the tile's size or on the batch.

// Calls body(0) to body(kCount - 1) with constants. Unlike an unrolled loop, that lets GCC keep arrays in registers.
template <int kCount, int kIndex = 0, class Body>
SB_INLINE void unrolled(const Body& body) {
  if constexpr (kIndex < kCount) {
    body(std::integral_constant<int, kIndex>());
    unrolled<kCount, kIndex + 1>(body);
  }
}

// The second operand of a product: lines of 16 outputs' words. A tile wider than that finds the rest at `gap`.
struct Lines {
  static constexpr int kOutputs = 16, kBytes = 64;
  const std::byte* first;
  ptrdiff_t gap;
  int word_bytes;  // from one word's line to the next

  SB_INLINE const std::byte* at(int output) const { return first + output / kOutputs * gap + output % kOutputs * 4; }
  SB_INLINE Lines from(int output) const { return {at(output), gap, word_bytes}; }
};

// Asks for lines that a later tile needs, a little on each step of this one. It takes two streams in turn, however
// narrow the tile, because two draw a fifth more from memory than one.
struct Prefetch {
  static constexpr int visits(int outputs) { return outputs > Lines::kOutputs ? 2 : 1; }  // on each step

  const std::byte* next;
  ptrdiff_t jump;    // to the other stream
  ptrdiff_t stride;  // of each stream, between its visits

  template <int kOutputs>
  SB_INLINE void step() {
    unrolled<visits(kOutputs)>([&](auto) SB_FLAT {
      __builtin_prefetch(next);
      next += jump;
      jump = stride - jump;
    });
  }
};

// The arithmetic of a tile of bf16 weights.
struct PairProducts {
  using Input = Operand;
  using Sum = F32;
  static constexpr int kPerWord = 2, kSteps = kPairSteps;
  SB_INLINE static Sum unpack(U32 words, int step, bool crowded) { return unpack_pairs(words, step, crowded); }
  SB_INLINE static Sum multiply(Sum sum, const Input* in, Sum weights, int step) {
    return multiply_pairs(sum, in, weights, step);
  }
};

template <int kRows, int kVectors, class Products = PairProducts>
struct Tile {
  using Sum = typename Products::Sum;
  static constexpr bool kCrowded = (kRows + 2) * kVectors > 2 * kTileRows;  // it leaves no register to spare
  Sum sums[kRows][kVectors];

  // Calls body(sum, row, first column).
  template <class Body>
  SB_INLINE void for_each(const Body& body) {
    unrolled<kRows * kVectors>(
        [&](auto i) SB_FLAT { body(sums[i / kVectors][i % kVectors], i / kVectors, i % kVectors * kLanes); });
  }

  // Adds one step of one word, which is word_of(vector). Rows of `a` are kStride inputs apart.
  template <int kStride, class WordOf>
  SB_INLINE void add_step(const typename Products::Input* a, int step, const WordOf& word_of) {
    Sum weights[kVectors];
    unrolled<kVectors>([&](auto v) SB_FLAT { weights[v] = Products::unpack(word_of(v), step, kCrowded); });
    for_each([&](Sum& sum, int row, int column)
                 SB_FLAT { sum = Products::multiply(sum, a + row * kStride, weights[column / kLanes], step); });
  }

  // Adds a × b over `words` words, at least one.
  template <int kStride, class Ahead>
  SB_INLINE void add(const typename Products::Input* a, Lines b, int words, Ahead& ahead) {
    const auto* end = a + Products::kPerWord * words;
    SB_PRAGMA(GCC unroll 1)
    do {
      ahead.template step<kVectors * kLanes>();
      unrolled<Products::kSteps>([&](auto step) SB_FLAT {
        add_step<kStride>(a, step, [&](auto v) SB_FLAT { return load<U32>(b.at(v * kLanes)); });
        // Reload the words: a register to keep them in would push a sum out to memory.
        if constexpr (kCrowded) asm volatile("" : "+r"(b.first));
      });
      b.first += b.word_bytes;
      a += Products::kPerWord;
    } while (a != end);
  }

  SB_INLINE void start(const float* from, int stride) {
    for_each([&](F32& sum, int row, int column) SB_FLAT { sum = load(from + row * stride + column); });
  }

  SB_INLINE void finish(float* to, int stride) {
    for_each([&](F32 sum, int row, int column) SB_FLAT { store(to + row * stride + column, sum); });
  }
};

// Covers `rows` with tiles of nearly equal height, at most kMost: body(first row, height as a constant).
template <int kMost, int kLeastTiles = 1, class Body>
SB_INLINE void for_each_tile(int rows, const Body& body) {
  const int tiles = std::max(ceil_div(rows, kMost), kLeastTiles), least = rows / tiles;
  for (int first = 0, taller = rows - least * tiles; first < rows; --taller) {
    const int height = least + (taller > 0);
    [&]<int... kLess>(std::integer_sequence<int, kLess...>) {
      ((height == kLess + 1 ? body(first, std::integral_constant<int, kLess + 1>()) : void()), ...);
    }
    (std::make_integer_sequence<int, kMost>());
    first += height;
  }
}

SB_INLINE void to_operands(const Bf16* from, int count, Operand* to) {
  if constexpr (std::is_same_v<Operand, Bf16>) {
    // GCC's own memcpy is slow to start, and these rows are short.
    int i = 0;
    for (; i + kLanes <= count; i += kLanes) store_lanes(to + i, load<HalfU16>(from + i), kLanes);
    if (i < count) std::copy_n(from + i, count - i, to + i);
  } else {
    for (int i = 0; i < count; i += kLanes) store(to + i, load(from + i, count - i), count - i);
  }
}
