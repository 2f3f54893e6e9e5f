// Sampling, and whole steps that feed on it. Tokens must be equal, so no choice here is left anywhere near a tie.
#include <numeric>

#include "check/cases.h"
#include "model/frequencies.h"

namespace swimbird::check {
namespace {

constexpr int kContenders = 8, kTopLogprobs = 5;
constexpr float kContenderGap = 0.25f, kTemperature = 0.8f;

std::vector<int32_t> count_up(int count) {
  std::vector<int32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// A row's few likely tokens, best first, spread over the vocabulary.
int contender(int row, int place, int vocabulary) {
  const int stride = vocabulary / kContenders;
  return vocabulary - 1 - (place + row) % kContenders * stride - row % stride;
}

// Whether any two contenders come out so close that rounding could swap them.
bool draws_a_tie(const Slot& slot, int row, int vocabulary) {
  std::vector<float> scores;
  for (int place = 0; place < kContenders; ++place) {
    scores.push_back(gumbel_noise(slot, contender(row, place, vocabulary)) - place * kContenderGap / kTemperature);
  }
  std::ranges::sort(scores);
  return std::ranges::adjacent_find(scores, [](float a, float b) { return b - a < 0.01f; }) != scores.end();
}

Answers draw(Bench& bench, const DecoderConfig& decoder) {
  // Greedy rows, each with an adjustment that unseats its best token, and then draws under each filter in turn.
  enum { kPlain, kBiased, kPenalised, kTooEarly, kMasked, kGreedyRows, kRows = kGreedyRows + 16 };
  const size_t size = std::max(decoder.vocabulary, kFewestTokens);
  const auto token = [&](int row, int place) { return contender(row, place, static_cast<int>(size)); };
  std::vector<float> logits, bias(kRows * size);
  std::vector<uint16_t> history(kRows * size);
  std::vector<Slot> slots(kRows);
  for (int row = 0; row < kRows; ++row) {
    // In a draw, the other tokens are too far behind for any noise to bring them up, or to move top_p's cut.
    const std::vector<float> others = bench.noise(size, 1, row < kGreedyRows ? 0 : -30);
    logits.insert(logits.end(), others.begin(), others.end());
    for (int place = 0; place < kContenders; ++place)
      logits[row * size + token(row, place)] = 7 - place * kContenderGap;
    SamplingParams& params = slots[row].params;
    params.top_logprobs = kTopLogprobs;
    if (row < kGreedyRows) continue;
    params.temperature = kTemperature;
    params.top_k = row % 4 == 1 ? 3 : 0;
    params.top_p = row % 4 == 2 ? 0.6f : 1;
    params.min_p = row % 4 == 3 ? 0.45f : 0;
    while (draws_a_tie(slots[row], row, static_cast<int>(size))) ++params.seed;
  }
  slots[kBiased].params.has_bias = true;
  bias[kBiased * size + token(kBiased, 3)] = 2;
  slots[kPenalised].params.repetition_penalty = 1.5f;
  history[kPenalised * size + token(kPenalised, 0)] = kInPrompt;
  slots[kTooEarly].params.min_tokens = 1;
  slots[kMasked].masking = Masking::kOn;
  std::vector<uint32_t> masks(kRows * mask_words(static_cast<int32_t>(size)));
  for (const int allowed : {token(kMasked, 5), token(kMasked, 6)}) {
    masks[kMasked * mask_words(static_cast<int32_t>(size)) + allowed / 32] |= 1u << allowed % 32;
  }

  const Sample op{.logits = bench.upload(logits),
                  .hidden = bench.blank<float>(kRows * decoder.width),
                  .slot_indices = bench.upload(count_up(kRows)),
                  .count = kRows,
                  .width = decoder.width,
                  .vocabulary = {.size = static_cast<int32_t>(size), .eos_count = 1, .eos = {token(kTooEarly, 0)}},
                  .slots = bench.upload(slots),
                  .history = bench.upload(history),
                  .bias = bench.upload(bias),
                  .feedback = bench.blank<float>(kRows * decoder.width),
                  .out = bench.blank<Sampled>(kRows),
                  .masks = bench.upload(masks)};
  bench.backend.run(op);

  Answer tokens{"the token and the likeliest ones", 1 + kTopLogprobs, {}, 0};
  Answer logprobs{"the log-probabilities", 1 + kTopLogprobs, {}, 1e-3};
  for (const Sampled& sampled : bench.read(op.out, kRows)) {
    tokens.values.push_back(static_cast<float>(sampled.token));
    tokens.values.insert(tokens.values.end(), sampled.top_tokens, sampled.top_tokens + kTopLogprobs);
    logprobs.values.push_back(sampled.logprob);
    logprobs.values.insert(logprobs.values.end(), sampled.top_logprobs, sampled.top_logprobs + kTopLogprobs);
  }
  return {tokens, logprobs};
}

// A decoder of one layer, with one KV head and a thin MLP, takes sequences into a latent span and out again. The host
// never waits between steps, so a kernel that starts too early or a graph that holds on to something shows here.
Answers span(Bench& bench, const Setting& setting, int all_sequences) {
  constexpr int kSteps = 6, kDistinct = 3, kMlpWidth = 256, kText = 9;
  constexpr Vocabulary kVocabulary{.size = kFewestTokens, .latent_start = 1, .latent_step = 2, .latent_end = 3};
  constexpr double kTolerance = 3 * kRoundingTolerance;  // errors pass from product to product, and step to step
  const DecoderConfig& decoder = setting.config.decoder;
  const HeadShape shape{decoder.heads.heads / decoder.heads.kv_heads, 1, decoder.heads.size};
  const int count = bench.extent(all_sequences, kDistinct), width = decoder.width;
  const int q_width = shape.heads * shape.size, qkv_width = q_width + 2 * shape.size;

  const auto matrix = [&](int rows, int columns, bool gated = false) {
    return bench.matrix(
        {.rows = rows, .columns = columns, .gated = gated, .quantizable = setting.format_tolerance == 0},
        random_weights(bench, setting, rows, columns));
  };
  const Matrix *qkv = matrix(qkv_width, width), *attention_out = matrix(width, q_width);
  const Matrix *gate_up = matrix(2 * kMlpWidth, width, true), *down = matrix(width, kMlpWidth);
  const Matrix* head = matrix(kVocabulary.size, width);
  const Matrix* embeddings =
      bench.matrix({.rows = kVocabulary.size, .columns = width, .lookup = true}, bench.noise(kVocabulary.size * width));
  const float* norm_weight = bench.upload(bench.noise(width, 0.2f, 1));
  const float* head_norm = bench.upload(bench.noise(shape.size, 0.2f, 1));
  std::vector<Frequency> angles(shape.size / 2);
  decoder_frequencies(decoder, angles.data());
  const Frequency* frequencies = bench.upload(angles);

  // Each has a span open, with a budget of its own. The bias keeps it open, and chooses the text after it.
  std::vector<Slot> first_slots(count);
  std::vector<float> bias(count * kVocabulary.size);
  for (int i = 0; i < count; ++i) {
    first_slots[i] = {.params = {.max_latent_tokens = 1 + i % kDistinct, .has_bias = true},
                      .token = kVocabulary.latent_start,
                      .span_length = 0};
    bias[i * kVocabulary.size + kText + i % kDistinct] = 100;
  }
  float *residual = bench.blank<float>(count * width), *hidden = bench.blank<float>(count * width);
  Bf16* thin = bench.blank<Bf16>(count * std::max(width, q_width));
  Bf16* wide = bench.blank<Bf16>(count * std::max(qkv_width, kMlpWidth));
  Bf16* queries = bench.blank<Bf16>(count * q_width);
  Row* rows = bench.blank<Row>(count);
  Run* runs = bench.blank<Run>(count);
  const int32_t* indices = bench.upload(count_up(count));  // a slot and a page for each
  const KvCache cache = bench.blank_cache(count, shape);
  float* logits = bench.blank<float>(count * kVocabulary.size);
  const Sample sample{.logits = logits,
                      .hidden = hidden,
                      .slot_indices = indices,
                      .count = count,
                      .width = width,
                      .vocabulary = kVocabulary,
                      .slots = bench.upload(first_slots),
                      .history = bench.blank<uint16_t>(count * kVocabulary.size),
                      .bias = bench.upload(bias),
                      .feedback = bench.blank<float>(count * width),
                      .out = bench.blank<Sampled>(kSteps * count)};

  Backend& backend = bench.backend;
  const auto product = [&](const Bf16* in, const Matrix* weights, Epilogue epilogue, void* out) {
    return Linear{in, count, weights, nullptr, epilogue, out};
  };
  const auto norm = [&](float* out_f32) {
    return Norm{residual, count, width, norm_weight, nullptr, kEpsilon, thin, out_f32};
  };
  const auto forward = [&] {
    using enum Epilogue;
    backend.run(GatherInputs{rows, count, embeddings, nullptr, sample.slots, sample.feedback, nullptr, residual});
    backend.run_together(NormedLinear{std::nullopt, norm(nullptr), product(thin, qkv, kBf16, wide)});
    backend.rotate_and_attend(
        RotateAndStore{wide, rows, count, head_norm, head_norm, kEpsilon, frequencies, cache, queries},
        Attention{queries, cache, runs, count, count, count, 1, indices, /*causal=*/true, thin});
    backend.run_together(NormedLinear{product(thin, attention_out, kAddF32, residual), norm(nullptr),
                                      product(thin, gate_up, kSwiGlu, wide)});
    backend.run_together(
        NormedLinear{product(wide, down, kAddF32, residual), norm(hidden), product(thin, head, kF32, logits)});
  };

  float* vectors = bench.blank<float>(kSteps * count * width);
  const int key = bench.new_graph_key();
  for (int step = 0; step < kSteps; ++step) {
    std::vector<Row> step_rows;
    std::vector<Run> step_runs;
    for (int i = 0; i < count; ++i) {
      step_rows.push_back({Source::kSlot, i, {step, step, step}, i * kPageTokens + step});
      step_runs.push_back({.first_row = i, .rows = 1, .kv_length = step + 1, .first_page = i});
    }
    bench.write(rows, step_rows);
    bench.write(runs, step_runs);
    backend.replay(key, forward);
    Sample this_step = sample;
    this_step.out += step * count;
    backend.run(this_step);
    backend.copy(vectors + step * count * width, hidden, count * width * sizeof(float));
  }

  Answers answers;
  for (int step = 0; step < kSteps; ++step) {
    const std::string when = join(" at step ", step + 1, " of ", all_sequences, " sequences");
    answers.push_back(
        bench.answer("the hidden state" + when, vectors + step * count * width, count, width, kTolerance));
    Answer& tokens = answers.emplace_back(Answer{"the token" + when, 1, {}, 0});
    for (const Sampled& sampled : bench.read(sample.out + step * count, count)) {
      tokens.values.push_back(static_cast<float>(sampled.token));
    }
  }
  return answers;
}

}  // namespace

std::vector<Case> sampling_cases(const Setting& setting) {
  return {{"sampling", [&](Bench& bench) { return draw(bench, setting.config.decoder); }},
          {"a latent span in a small batch's graph", [&](Bench& bench) { return span(bench, setting, 3); }},
          {"a latent span in a larger batch's graph", [&](Bench& bench) { return span(bench, setting, 24); }}};
}

}  // namespace swimbird::check
