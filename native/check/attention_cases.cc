// The rotary embedding, the KV cache and attention, with the model's heads.
#include "check/cases.h"
#include "model/frequencies.h"

namespace swimbird::check {
namespace {

struct Context {
  int cached;
  int rows;
};

// Stores each sequence's earlier entries, and then runs its last rows.
Answers attend(Bench& bench, const ModelConfig& config, bool in_encoder, const std::vector<Context>& contexts) {
  const HeadShape shape = in_encoder ? config.vision.head_shape() : config.decoder.heads;
  std::vector<Frequency> frequencies(shape.size / 2);
  in_encoder ? vision_frequencies(shape.size, frequencies.data())
             : decoder_frequencies(config.decoder, frequencies.data());

  int pages = 0;
  for (const auto& [cached, rows] : contexts) pages += ceil_div(cached + rows, kPageTokens);
  std::vector<int32_t> page_table(pages);
  for (int i = 0; i < pages; ++i) page_table[i] = in_encoder ? i : pages - 1 - i;

  std::vector<Row> earlier, last;
  std::vector<Run> runs;
  for (int first_page = 0; const auto& [cached, rows] : contexts) {
    runs.push_back({.first_row = static_cast<int>(last.size()),
                    .rows = rows,
                    .kv_length = cached + rows,
                    .first_page = first_page});
    for (int i = 0; i < cached + rows; ++i) {
      (i < cached ? earlier : last)
          .push_back({.source = Source::kToken,
                      .index = 0,
                      .position = {20'000 + i, i / 22, i % 22},
                      .kv_index = page_table[first_page + i / kPageTokens] * kPageTokens + i % kPageTokens});
    }
    first_page += ceil_div(cached + rows, kPageTokens);
  }

  const size_t q_width = shape.heads * shape.size, qkv_width = q_width + 2 * shape.kv_heads * shape.size;
  const KvCache cache = bench.blank_cache(pages, shape);
  // Scores spread a little more than unit ones would, so that single keys matter.
  const auto norm = [&] { return in_encoder ? nullptr : bench.upload(bench.noise(shape.size, 0.2f, 1.25f)); };
  const float *q_norm = norm(), *k_norm = norm();
  const auto store = [&](const std::vector<Row>& rows) {
    return RotateAndStore{.qkv = bench.upload(narrow(bench.noise(rows.size() * qkv_width, 1.25f))),
                          .rows = bench.upload(rows),
                          .count = static_cast<int>(rows.size()),
                          .q_norm = q_norm,
                          .k_norm = k_norm,
                          .epsilon = kEpsilon,
                          .frequencies = bench.upload(frequencies),
                          .cache = cache,
                          .q = bench.blank<Bf16>(rows.size() * q_width)};
  };
  const RotateAndStore history = store(earlier);
  bench.backend.run(history);
  const RotateAndStore rotation = store(last);
  const Attention attention{.q = rotation.q,
                            .cache = cache,
                            .runs = bench.upload(runs),
                            .run_count = static_cast<int>(runs.size()),
                            .single_row_runs = static_cast<int>(std::ranges::count(runs, 1, &Run::rows)),
                            .rows = rotation.count,
                            .longest_run = std::ranges::max(runs, {}, &Run::rows).rows,
                            .page_table = in_encoder ? nullptr : bench.upload(page_table),
                            .causal = !in_encoder,
                            .out = bench.blank<Bf16>(last.size() * q_width)};
  bench.backend.rotate_and_attend(rotation, attention);
  return {bench.answer("the rotary embedding", history.q, history.count * shape.heads, shape.size),
          bench.answer(join(rotation.count, " rows by ", shape.heads, " heads of ", shape.size), attention.out,
                       rotation.count * shape.heads, shape.size)};
}

}  // namespace

std::vector<Case> attention_cases(const Setting& setting) {
  const auto of = [&](const char* operation, bool in_encoder, std::vector<Context> contexts) {
    return Case{operation, [=, &setting](Bench& bench) { return attend(bench, setting.config, in_encoder, contexts); }};
  };
  std::vector<Context> many;
  for (int i = 0; i < kMostRuns; ++i) many.push_back({i * 7 % 23, 1});
  return {of("the encoder's attention", true, {{72, 236}}),
          of("decode attention of one long sequence", false, {{kLongestContext - 1, 1}}),
          of("decode attention of many sequences", false, many),
          of("attention of a few rows in each sequence", false, {{9, 1}, {126, 5}, {14, 8}}),
          of("prefill attention", false, {{30, 1}, {70, 150}, {0, 37}})};
}

}  // namespace swimbird::check
