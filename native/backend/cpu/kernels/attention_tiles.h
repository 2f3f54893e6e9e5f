// Attention's two products, over a block of keys in pages.

constexpr int kKeyBlock = 256;
constexpr int kBlockPages = kKeyBlock / kPageTokens;
constexpr int kQueryStride = kMaxHeadSize + 16;  // not a power of two, which would crowd a few cache sets

// A step of few queries reads each page once, from main memory, which must never be idle. So scoring a block's keys
// fetches its values, and adding its values fetches the next block's keys.
struct PagePrefetch {
  Lines lines;

  template <int kOutputs>
  SB_INLINE void step() {
    unrolled<ceil_div(kOutputs, Lines::kOutputs)>([&](auto i)
                                                      SB_FLAT { __builtin_prefetch(lines.at(i * Lines::kOutputs)); });
    lines.first += lines.word_bytes;
  }
};

template <int kRows>
[[gnu::noinline]] void score_keys(const Operand* queries, const std::byte* const* pages, int keys, int size,
                                  float* scores) {
  for (int key = 0; key < keys; key += 2 * kLanes) {
    const std::byte* const* page = pages + key / kPageTokens;
    const Lines lines{page[0], page[1] - page[0], Lines::kBytes};
    PagePrefetch values{{lines.first + size * kPageTokens * sizeof(Bf16), lines.gap, Lines::kBytes}};
    Tile<kRows, 2> tile{};
    tile.template add<kQueryStride>(queries, lines.from(key % kPageTokens), size / 2, values);
    tile.finish(scores + key, kKeyBlock);
  }
}

template <int kRows, int kVectors>
[[gnu::noinline]] void add_values(const Operand* weights, const std::byte* const* pages, int keys, KvLayout layout,
                                  int first, float* outputs) {
  Tile<kRows, kVectors> tile;
  tile.start(outputs + first, kQueryStride);
  for (int key = 0; key < keys; key += kPageTokens) {
    constexpr int kKeyBytes = kPageTokens * sizeof(Bf16);  // of a page, for each element of a head
    PagePrefetch ahead{{pages[kBlockPages] + first * kKeyBytes, Lines::kBytes, 4 * kVectors * kLanes}};
    const Lines values{*pages++ + layout.key_values * sizeof(Bf16) + 4 * first, Lines::kBytes, 4 * layout.padded_size};
    tile.template add<kKeyBlock>(weights + key, values, std::min(kPageTokens, keys - key + 1) / 2, ahead);
  }
  tile.finish(outputs + first, kQueryStride);
}
