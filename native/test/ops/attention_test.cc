// The KV cache's layout is each back end's own, so storing and attending are checked together.
#include <algorithm>
#include <cmath>

#include "test/ops/fixture.h"

namespace swimbird::test {
namespace {

constexpr HeadShape kDecoderShapes[] = {{4, 1, 128}, {4, 2, 128}, {2, 2, 64}, {8, 1, 64}, {6, 2, 32}, {16, 1, 24}};
constexpr HeadShape kEncoderShapes[] = {{2, 2, 72}, {3, 3, 64}, {2, 2, 32}, {1, 1, 80}};
constexpr float kEpsilon = 1e-6f;

struct Sequence {
  int rows;
  int kv_length;
};

struct Scene {
  HeadShape shape;
  std::vector<Sequence> sequences;
  int single_row_runs = 0;
  bool causal = true;    // the encoder's one run is not, and has no page table
  bool rotated = false;  // otherwise the keys are stored as they are, which allows a tighter tolerance
  float sharpness = 2;   // the deviation of the scores
};

struct AttentionTest : OpTest {
  std::vector<Frequency> frequencies(int size, bool rotated) {
    std::vector<Frequency> all(size / 2);
    for (int i = 0; rotated && i < size / 2; ++i) all[i] = {std::pow(1e4f, -2.f * i / size), i % 3};
    return all;
  }

  void open_for(const Scene& scene) {
    WorkLimits limits = small_limits();
    (scene.causal ? limits.decoder_heads : limits.encoder_heads) = scene.shape;
    limits.runs = static_cast<int>(scene.sequences.size());
    limits.rows = 0;
    for (const Sequence& sequence : scene.sequences) {
      limits.rows += sequence.rows;
      if (scene.causal) limits.max_kv_length = std::max(limits.max_kv_length, sequence.kv_length);
    }
    open(limits);
    store_chunk_ = std::min(limits.rows, 4000);
  }

  void check(const Scene& scene) {
    const auto [heads, kv_heads, size] = scene.shape;
    SCOPED_TRACE(testing::Message() << heads << " heads on " << kv_heads << " of size " << size << ", first length "
                                    << scene.sequences[0].kv_length);
    open_for(scene);

    // Pages are scattered, and one is never used.
    int pages = 1;
    for (const Sequence& sequence : scene.sequences) pages += ceil_div(sequence.kv_length, kPageTokens);
    std::vector<int32_t> page_table = permutation(pages);
    if (!scene.causal) std::ranges::sort(page_table);
    page_table.pop_back();
    std::vector<swimbird::Run> runs;
    std::vector<Row> entries;
    int rows = 0, longest_run = 0, first_page = 0;
    for (const Sequence& sequence : scene.sequences) {
      runs.push_back({rows, sequence.rows, sequence.kv_length, first_page});
      for (int i = 0; i < sequence.kv_length; ++i) {
        const int kv_index = page_table[first_page + i / kPageTokens] * kPageTokens + i % kPageTokens;
        entries.push_back({Source::kToken, 0, {i, between(0, 99), between(0, 99)}, kv_index});
      }
      rows += sequence.rows;
      longest_run = std::max(longest_run, sequence.rows);
      first_page += ceil_div(sequence.kv_length, kPageTokens);
    }

    const size_t entry_heads = heads + 2 * kv_heads, q_width = heads * size;
    const bool normed = scene.rotated && scene.causal;
    const auto qkv = bf16s(entries.size() * entry_heads * size), q = bf16s(rows * q_width, scene.sharpness);
    const auto q_norm = floats(size, 0.3f, 1), k_norm = floats(size, 0.3f, 1);
    const auto angles = frequencies(size, scene.rotated);
    Array qkv_device(backend(), qkv), q_device(backend(), q);
    Array entries_device(backend(), entries);
    Array q_norm_device(backend(), q_norm), k_norm_device(backend(), k_norm);
    Array angles_device(backend(), angles);
    Array runs_device(backend(), runs);
    Array page_table_device(backend(), page_table);
    Array<std::byte> cache_device(backend(), pages * backend().kv_page_bytes(scene.shape));
    Array<Bf16> rotated_q(backend(), entries.size() * q_width), out(backend(), q.size());
    const KvCache cache{cache_device.get(), pages, scene.shape};
    for (size_t first = 0; first < entries.size(); first += store_chunk_) {
      backend().run(RotateAndStore{qkv_device.get() + first * entry_heads * size, entries_device.get() + first,
                                   static_cast<int>(std::min(store_chunk_, entries.size() - first)),
                                   normed ? q_norm_device.get() : nullptr, normed ? k_norm_device.get() : nullptr,
                                   kEpsilon, angles_device.get(), cache, rotated_q.get() + first * q_width});
    }
    backend().run(Attention{q_device.get(), cache, runs_device.get(), static_cast<int>(runs.size()),
                            scene.single_row_runs, rows, longest_run, scene.causal ? page_table_device.get() : nullptr,
                            scene.causal, out.get()});

    Values stored = widen(qkv);
    if (scene.rotated) {
      const Values actual_q = widen(rotated_q.read());
      const Values q_weight = normed ? widen(q_norm) : Values(), k_weight = normed ? widen(k_norm) : Values();
      for (size_t entry = 0; entry < entries.size(); ++entry) {
        for (int head = 0; head < heads + kv_heads; ++head) {
          const size_t index = entry * entry_heads + head;
          const auto expected = oracle::rotate(row_of(stored, index, size), head < heads ? q_weight : k_weight,
                                               kEpsilon, entries[entry], angles);
          if (head < heads) {
            ASSERT_TRUE(close(actual_q, oracle::rounded(expected), entry * q_width + head * size))
                << "query " << entry << ", head " << head;
          }
          std::ranges::transform(expected, &stored[index * size], &Expected::value);
        }
      }
    }

    const Values queries = widen(q), actual = widen(out.read());
    ASSERT_TRUE(std::ranges::all_of(actual, [](double x) { return std::isfinite(x); })) << "an output is not finite";
    size_t first_entry = 0;
    for (const swimbird::Run& run : runs) {
      for (int head = 0; head < heads; ++head) {
        std::vector<View> keys, values;
        for (int i = 0; i < run.kv_length; ++i) {
          const size_t key = (first_entry + i) * entry_heads + heads + head / (heads / kv_heads);
          keys.push_back(row_of(stored, key, size));
          values.push_back(row_of(stored, key + kv_heads, size));
        }
        for (const int row : rows_to_check(run.rows, 4.0 * run.kv_length * static_cast<double>(q_width))) {
          const size_t seen = scene.causal ? run.kv_length - run.rows + row + 1 : run.kv_length;
          const size_t index = static_cast<size_t>(run.first_row + row) * heads + head;
          const auto expected = oracle::attend(row_of(queries, index, size), std::span(keys).first(seen),
                                               std::span(values).first(seen), scene.rotated ? 2 * kBf16Rounding : 0);
          ASSERT_TRUE(close(actual, expected, index * size)) << "row " << run.first_row + row << ", head " << head;
        }
      }
      first_entry += run.kv_length;
    }
  }

 private:
  size_t store_chunk_ = 0;
};

TEST_P(AttentionTest, NormalisesAndRotatesQueriesAndKeys) {
  for (const HeadShape shape : kDecoderShapes) {
    check({.shape = shape, .sequences = {{1, 19}, {21, 21}}, .single_row_runs = 1, .rotated = true});
  }
  for (const HeadShape shape : kEncoderShapes) {
    check({.shape = shape, .sequences = {{20, 20}}, .causal = false, .rotated = true});
  }
}

TEST_P(AttentionTest, RotatesAtFarPositions) {
  constexpr HeadShape kShape{4, 2, 128};
  open();
  const std::vector<Row> rows = {{Source::kToken, 0, {32767, 32767, 32767}, 0},
                                 {Source::kToken, 0, {262143, 262001, 100003}, 1}};
  const auto qkv = bf16s(2 * 8 * 128);
  const auto angles = frequencies(128, true);
  Array rows_device(backend(), rows);
  Array qkv_device(backend(), qkv);
  Array angles_device(backend(), angles);
  Array<std::byte> cache(backend(), backend().kv_page_bytes(kShape));
  Array<Bf16> q(backend(), 2 * 4 * 128);
  backend().run(RotateAndStore{qkv_device.get(),
                               rows_device.get(),
                               2,
                               nullptr,
                               nullptr,
                               kEpsilon,
                               angles_device.get(),
                               {cache.get(), 1, kShape},
                               q.get()});
  const Values in = widen(qkv);
  for (int row = 0; row < 2; ++row) {
    const auto expected = oracle::rotate(row_of(in, row * 8, 128), {}, kEpsilon, rows[row], angles);
    EXPECT_TRUE(close(widen(q.read()), oracle::rounded(expected), row * 4 * 128));
  }
}

TEST_P(AttentionTest, DecodesAtEveryKindOfLength) {
  for (const HeadShape shape : kDecoderShapes) {
    check({.shape = shape, .sequences = {{1, 1}, {1, 15}, {1, 16}, {1, 17}, {1, 65}, {1, 131}}, .single_row_runs = 6});
  }
}

TEST_P(AttentionTest, DecodesALongSequenceBesideAShortOne) {
  check({.shape = {4, 1, 128}, .sequences = {{1, 1301}, {1, 2}, {30, 30}}, .single_row_runs = 2});
}

TEST_P(AttentionTest, DecodesManySequences) {
  Scene scene{.shape = {4, 2, 32}, .sequences = {}, .single_row_runs = 40};
  for (int i = 0; i < 40; ++i) scene.sequences.push_back({1, between(1, 100)});
  check(scene);
}

// As in a step that checks drafts. Some rows of a run see nothing of its last page, or of its last split.
TEST_P(AttentionTest, TakesSeveralRowsOfEachSequence) {
  for (const HeadShape shape : kDecoderShapes) {
    check({.shape = shape, .sequences = {{1, 9}, {8, 8}, {5, 18}, {3, 129}, {7, 64}}, .single_row_runs = 1});
  }
  check({.shape = {4, 1, 128}, .sequences = {{29, 140}, {2, 2}}});
}

TEST_P(AttentionTest, RotatesAndAttendsTogetherAsItDoesApart) {
  const int lengths[] = {1, 16, 17, 70, 129, 150};
  constexpr int kRuns = std::size(lengths), kPages = 10;
  for (const HeadShape shape : kDecoderShapes) {
    open_for({.shape = shape, .sequences = std::vector<Sequence>(kRuns, {kPages * kPageTokens, kPages * kPageTokens})});
    const std::vector<int32_t> page_table = permutation(kRuns * kPages);
    std::vector<Row> earlier, last;
    std::vector<swimbird::Run> runs;
    for (int run = 0; run < kRuns; ++run) {
      runs.push_back({run, 1, lengths[run], run * kPages});
      for (int i = 0; i < lengths[run]; ++i) {
        const int kv_index = page_table[run * kPages + i / kPageTokens] * kPageTokens + i % kPageTokens;
        (i + 1 < lengths[run] ? earlier : last).push_back({Source::kToken, 0, {i, run, 3}, kv_index});
      }
    }
    const size_t q_width = shape.heads * shape.size, qkv_width = q_width + 2 * shape.kv_heads * shape.size;
    Array earlier_qkv(backend(), bf16s(earlier.size() * qkv_width)), last_qkv(backend(), bf16s(kRuns * qkv_width));
    Array earlier_rows(backend(), earlier), last_rows(backend(), last);
    Array q_norm(backend(), floats(shape.size, 0.3f, 1)), k_norm(backend(), floats(shape.size, 0.3f, 1));
    Array angles(backend(), frequencies(shape.size, true));
    Array runs_device(backend(), runs);
    Array page_table_device(backend(), page_table);

    const auto outputs = [&](bool together) {
      Array<std::byte> pages(backend(), page_table.size() * backend().kv_page_bytes(shape));
      Array<Bf16> q(backend(), earlier.size() * q_width), out(backend(), kRuns * q_width);
      const KvCache cache{pages.get(), kRuns * kPages, shape};
      const auto rotation = [&](const Bf16* qkv, const Row* rows, int count) {
        return RotateAndStore{qkv, rows, count, q_norm.get(), k_norm.get(), kEpsilon, angles.get(), cache, q.get()};
      };
      backend().run(rotation(earlier_qkv.get(), earlier_rows.get(), static_cast<int>(earlier.size())));
      const RotateAndStore step = rotation(last_qkv.get(), last_rows.get(), kRuns);
      const Attention attention{q.get(), cache, runs_device.get(),       kRuns, kRuns,
                                kRuns,   1,     page_table_device.get(), true,  out.get()};
      together ? backend().rotate_and_attend(step, attention) : backend().Backend::rotate_and_attend(step, attention);
      return widen(out.read());
    };
    // A compiler may fuse other multiplies and adds in the two, which moves a rare rounding.
    std::vector<Expected> apart;
    for (const double value : outputs(false)) apart.push_back({value, (1 + std::abs(value)) * 2 * kBf16Rounding});
    EXPECT_TRUE(close(outputs(true), apart)) << shape.heads << " heads of size " << shape.size;
  }
}

TEST_P(AttentionTest, PrefillsChunksBesideDecodeRows) {
  for (const HeadShape shape : kDecoderShapes) {
    check({.shape = shape, .sequences = {{1, 40}, {37, 37}, {1, 70}, {18, 83}, {2, 2}}, .single_row_runs = 1});
  }
}

TEST_P(AttentionTest, PrefillsAcrossSeveralTiles) {
  check({.shape = {2, 1, 128}, .sequences = {{133, 203}}});
  check({.shape = {1, 1, 64}, .sequences = {{128, 128}, {64, 192}}});
}

TEST_P(AttentionTest, AttendsWithinAnImage) {
  for (const HeadShape shape : kEncoderShapes) {
    for (const int patches : {4, 64, 140}) check({.shape = shape, .sequences = {{patches, patches}}, .causal = false});
  }
}

// The encoder is resumable, so a slice of the queries meets all the keys.
TEST_P(AttentionTest, AttendsFromPartOfAnImage) {
  check({.shape = {1, 1, 72}, .sequences = {{36, 1100}}, .causal = false});
}

TEST_P(AttentionTest, SurvivesScoresThatOverflowExp) {
  check({.shape = {4, 2, 64}, .sequences = {{1, 300}, {20, 150}}, .single_row_runs = 1, .sharpness = 60});
  check({.shape = {4, 2, 64}, .sequences = {{40, 150}}, .sharpness = 60});
  check({.shape = {1, 1, 72}, .sequences = {{20, 200}}, .causal = false, .sharpness = 60});
}

// Scores this far apart often pass the first by too much for its weight to stay 1, in some later block of keys.
TEST_P(AttentionTest, SurvivesALargeScoreAfterManySmallOnes) {
  check({.shape = {2, 1, 32}, .sequences = {{1, 1400}, {24, 1100}}, .single_row_runs = 1, .sharpness = 14});
  check({.shape = {1, 1, 72}, .sequences = {{30, 1100}}, .causal = false, .sharpness = 14});
}

TEST_P(AttentionTest, FullSize) {
  if (!GetParam().full_size) GTEST_SKIP();
  check({.shape = {32, 8, 128}, .sequences = {{1, 12501}, {1, 700}, {2047, 3000}}, .single_row_runs = 2});
  check({.shape = {16, 16, 72}, .sequences = {{8160, 8160}}, .causal = false});
  check({.shape = {2, 2, 72}, .sequences = {{4096, 50176}}, .causal = false});
}

SB_ON_EVERY_TARGET(AttentionTest);

}  // namespace
}  // namespace swimbird::test
