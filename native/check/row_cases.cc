// Norms, the cutting of a picture, and the operations that move rows.
#include "check/cases.h"

namespace swimbird::check {
namespace {

constexpr int kRows = 5;
constexpr double kF32Tolerance = 1e-4;

Answers norms(Bench& bench, const ModelConfig& config) {
  Answers answers;
  for (const auto& [width, centred] :
       {std::pair{config.decoder.width, false}, {config.vision.width, true}, {config.vision.merged_width(), true}}) {
    const Norm op{.in = bench.upload(bench.noise(kRows * width, 3, 2)),
                  .rows = kRows,
                  .width = width,
                  .weight = bench.upload(bench.noise(width, 0.2f, 1)),
                  .bias = centred ? bench.upload(bench.noise(width)) : nullptr,
                  .epsilon = kEpsilon,
                  .out = bench.blank<Bf16>(kRows * width),
                  .out_f32 = centred ? nullptr : bench.blank<float>(kRows * width)};
    bench.backend.run(op);
    answers.push_back(bench.answer(join("a width of ", width), op.out, kRows, width));
    if (op.out_f32) answers.push_back(bench.answer("the float32 output", op.out_f32, kRows, width, kF32Tolerance));
  }
  return answers;
}

Answers patches(Bench& bench, const VisionConfig& vision) {
  constexpr PatchGrid kGrid{6, 10};
  constexpr int kFirst = 8, kCount = kGrid.rows * kGrid.columns - kFirst, kSide = 7;
  const int values = kChannels * vision.patch_size * vision.patch_size;
  std::vector<uint8_t> pixels;
  for (const float value : bench.noise(kGrid.rows * kGrid.columns * values, 36, 128)) {
    pixels.push_back(static_cast<uint8_t>(value));
  }
  const Patchify op{.pixels = bench.upload(pixels),
                    .grid = kGrid,
                    .patch_size = vision.patch_size,
                    .scale = {0.008f, 0.012f, 0.016f},
                    .shift = {-1, -1.5f, -2},
                    .first = kFirst,
                    .count = kCount,
                    .patches = bench.blank<Bf16>(kCount * values),
                    .position_grid = bench.upload(bench.noise(kSide * kSide * vision.width)),
                    .grid_side = kSide,
                    .width = vision.width,
                    .residual = bench.blank<float>(kCount * vision.width)};
  bench.backend.run(op);
  return {bench.answer("the pixels", op.patches, kCount, values),
          bench.answer("the position embeddings", op.residual, kCount, vision.width, kF32Tolerance)};
}

Answers inputs(Bench& bench, int width) {
  std::vector<Slot> slots(2);
  slots[0].token = 7;
  slots[1].span_length = 1;
  std::vector<Row> sources;
  for (const auto& [source, index] : {std::pair{Source::kToken, 13},
                                      {Source::kImage, 1},
                                      {Source::kSlot, 0},
                                      {Source::kSlot, 1},
                                      {Source::kReplay, 1}}) {
    sources.push_back({.source = source, .index = index, .position = {}, .kv_index = 0});
  }
  const GatherInputs gather{
      .rows = bench.upload(sources),
      .count = kRows,
      .embeddings = bench.matrix({.rows = 16, .columns = width, .lookup = true}, bench.noise(16 * width)),
      .images = bench.upload(narrow(bench.noise(2 * width))),
      .slots = bench.upload(slots),
      .feedback = bench.upload(bench.noise(2 * width)),
      .replay = bench.upload(bench.noise(2 * width)),
      .out = bench.blank<float>(kRows * width)};
  bench.backend.run(gather);
  bench.backend.run(AddImageRows{gather.rows, kRows, width, bench.upload(narrow(bench.noise(2 * width))), gather.out});
  float* chosen = bench.blank<float>(2 * width);
  bench.backend.run(GatherRows{gather.out, bench.upload<int32_t>({4, 1}), 2, width * sizeof(float), chosen});
  return {bench.answer("a row of each source", gather.out, kRows, width, 0),
          bench.answer("the output rows", chosen, 2, width, 0)};
}

}  // namespace

std::vector<Case> row_cases(const Setting& setting) {
  return {{"the gathering of inputs", [&](Bench& bench) { return inputs(bench, setting.config.decoder.width); }},
          {"the norms", [&](Bench& bench) { return norms(bench, setting.config); }},
          {"a picture's patches", [&](Bench& bench) { return patches(bench, setting.config.vision); }}};
}

}  // namespace swimbird::check
