// Attention's two products, over a block of keys in pages.

constexpr int kKeyBlock = 256;
constexpr int kPagesAhead = 2;
constexpr int kQueryStride = kMaxHeadSize + 16;  // not a power of two, which would crowd a few cache sets

// A step of few queries reads each page once, from main memory. While it scores one, it fetches that page's values and
// the keys of a later one.
struct PagePrefetch {
  Lines values, keys;

  template <int kOutputs>
  SB_INLINE void step() {
    unrolled<ceil_div(kOutputs, Lines::kOutputs)>([&](auto page) SB_FLAT {
      __builtin_prefetch(values.at(page * Lines::kOutputs), 0, 2);
      __builtin_prefetch(keys.at(page * Lines::kOutputs), 0, 2);
    });
    values.first += Lines::kBytes;
    keys.first += Lines::kBytes;
  }
};

template <int kRows>
[[gnu::noinline]] void score_keys(const Operand* queries, const std::byte* const* pages, int keys, int size,
                                  float* scores) {
  for (int key = 0; key < keys; key += 2 * kLanes) {
    const auto lines = [&](int pages_on, int offset) {
      const std::byte* const* page = pages + key / kPageTokens + pages_on;
      return Lines{page[0] + offset, page[1] - page[0], Lines::kBytes};
    };
    auto ahead = [&] {
      if constexpr (kRows <= 4 || kRows < kTileRows) {
        return PagePrefetch{lines(0, size * kPageTokens * sizeof(Bf16)), lines(kPagesAhead, 0)};
      } else {
        return NoPrefetch{};
      }
    }();
    Tile<kRows, 2> tile{};
    tile.template add<kQueryStride>(queries, lines(0, key % kPageTokens * 4), size / 2, ahead);
    tile.finish(scores + key, kKeyBlock);
  }
}

template <int kRows, int kVectors>
[[gnu::noinline]] void add_values(const Operand* weights, const std::byte* const* pages, int keys, KvLayout layout,
                                  int first, float* outputs) {
  NoPrefetch ahead;
  Tile<kRows, kVectors> tile;
  tile.start(outputs + first, kQueryStride);
  for (int key = 0; key < keys; key += kPageTokens) {
    const Lines values{*pages++ + layout.key_values * sizeof(Bf16) + 4 * first, Lines::kBytes, 4 * layout.padded_size};
    tile.template add<kKeyBlock>(weights + key, values, std::min(kPageTokens, keys - key + 1) / 2, ahead);
  }
  tile.finish(outputs + first, kQueryStride);
}
