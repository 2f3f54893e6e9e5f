// Each of the model's matrices, at its real size and in its weight format, with rows for every route.
#include "check/cases.h"

namespace swimbird::check {
namespace {

struct Product {
  const char* name;
  int outputs;
  int columns;
  Epilogue epilogue;
  bool in_encoder;

  int parts() const { return epilogue == Epilogue::kSwiGlu ? 2 : 1; }
};

std::vector<Product> products_of(const ModelConfig& config) {
  using enum Epilogue;
  const DecoderConfig& decoder = config.decoder;
  const VisionConfig& vision = config.vision;
  return {{"the decoder's QKV product", decoder.qkv_width(), decoder.width, kBf16, false},
          {"the decoder's product after attention", decoder.width, decoder.q_width(), kAddF32, false},
          {"the decoder's gated product", decoder.mlp_width, decoder.width, kSwiGlu, false},
          {"the decoder's down product", decoder.width, decoder.mlp_width, kAddF32, false},
          {"the output head's product", decoder.vocabulary, decoder.width, kF32, false},
          {"the patch embedding's product", vision.width, vision.patch_values(), kAddF32, true},
          {"the encoder's QKV product", 3 * vision.width, vision.width, kBf16, true},
          {"the encoder's product after attention", vision.width, vision.width, kAddF32, true},
          {"the encoder's up product", vision.mlp_width, vision.width, kGeluTanh, true},
          {"the encoder's down product", vision.width, vision.mlp_width, kAddF32, true},
          {"the merger's first product", vision.merged_width(), vision.merged_width(), kGeluErf, true},
          {"the merger's second product", decoder.width, vision.merged_width(), kBf16, true}};
}

std::vector<int> row_counts(const Product& product) {
  if (product.in_encoder) return {12, kMostRows};
  if (product.epilogue == Epilogue::kF32) return {1, 13, 29, kMostRuns};
  return {1, 7, 13, 29, kMostRuns, kMostRows};
}

Answers multiply(Bench& bench, const Setting& setting, const Product& product) {
  const int columns = product.columns, parts = product.parts();
  const size_t fitting = std::max<size_t>(setting.most_weights / parts / columns / 8 * 8, kOutputPeriod);
  const int all_outputs = static_cast<int>(std::min<size_t>(product.outputs, fitting));
  const int period = std::min(all_outputs, kOutputPeriod), outputs = bench.extent(all_outputs, period);
  const bool is_head = product.epilogue == Epilogue::kF32, is_wide = is_head || product.epilogue == Epilogue::kAddF32;
  const Matrix* weights = bench.matrix({.rows = parts * outputs,
                                        .columns = columns,
                                        .gated = parts == 2,
                                        .quantizable = !product.in_encoder || setting.compresses_encoder,
                                        .lookup = is_head && setting.config.decoder.tied,
                                        .delicate = product.in_encoder || is_head},
                                       random_weights(bench, setting, parts * period, columns));
  const std::vector<float> biases = tiled(bench.noise(period, 0.5f), period, 1, outputs);
  const float* bias = product.in_encoder ? bench.upload(biases) : nullptr;
  const Bf16* rounded_bias = product.in_encoder ? bench.upload(narrow(biases)) : nullptr;
  const auto inputs = setting.coarse ? bench.coarse_noise(kRowPeriod, columns, 1) : bench.noise(kRowPeriod * columns);
  const Bf16* in = bench.upload(tiled(narrow(inputs), columns, bench.extent(kMostRows, kRowPeriod), columns));
  const std::vector<float> residual = bench.noise(kRowPeriod * period, 0.5f);

  Answers answers;
  for (const int all_rows : row_counts(product)) {
    const int rows = bench.extent(all_rows, kRowPeriod);
    const size_t bytes = (is_wide ? sizeof(float) : sizeof(Bf16)) * rows * outputs;
    const void* start = product.epilogue == Epilogue::kAddF32
                            ? static_cast<void*>(bench.upload(tiled(residual, period, rows, outputs)))
                            : bench.blank<std::byte>(bytes);
    const Linear op{in, rows, weights, bias, product.epilogue, bench.blank<std::byte>(bytes), rounded_bias};
    const auto enqueue = [&] { bench.backend.run(op); };
    // A step of decode rows is a graph from its second time on.
    const bool replays = !product.in_encoder && all_rows <= kMostRuns;
    const int key = bench.new_graph_key();
    for (int time = 0; time < bench.extent(replays ? 2 : 1, 1); ++time) {
      bench.backend.copy(op.out, start, bytes);
      replays ? bench.backend.replay(key, enqueue) : enqueue();
    }
    const std::string what = join(all_rows, " × ", columns, " by ", parts * all_outputs, replays ? " in a graph" : "");
    const double tolerance = kRoundingTolerance + setting.format_tolerance;
    answers.push_back(is_wide ? bench.answer(what, static_cast<float*>(op.out), rows, outputs, tolerance)
                              : bench.answer(what, static_cast<Bf16*>(op.out), rows, outputs, tolerance));
  }
  return answers;
}

// The norm needs whole rows, so the matrices on either side are thin instead.
Answers around_norm(Bench& bench, const Setting& setting) {
  constexpr int kThin = 64;
  const int width = setting.config.decoder.width;
  const auto matrix = [&](int rows, int columns) {
    return bench.matrix({.rows = rows, .columns = columns, .quantizable = true},
                        random_weights(bench, setting, rows, columns));
  };
  const Matrix *before = matrix(width, kThin), *after = matrix(kThin, width);
  const float* norm_weight = bench.upload(bench.noise(width, 0.2f, 1));
  const double tolerance = kRoundingTolerance + setting.format_tolerance;
  Answers answers;
  for (const int rows : {1, 13, 29}) {
    float* residual = bench.upload(bench.noise(rows * width, 2));
    Bf16 *normed = bench.blank<Bf16>(rows * width), *out = bench.blank<Bf16>(rows * kThin);
    bench.backend.run_together(NormedLinear{
        Linear{bench.upload(narrow(bench.noise(rows * kThin))), rows, before, nullptr, Epilogue::kAddF32, residual},
        Norm{residual, rows, width, norm_weight, nullptr, kEpsilon, normed},
        Linear{normed, rows, after, nullptr, Epilogue::kBf16, out}});
    answers.push_back(bench.answer(join("the residual of ", rows, " rows"), residual, rows, width, tolerance));
    answers.push_back(bench.answer(join("the output of ", rows, " rows"), out, rows, kThin, tolerance));
  }
  return answers;
}

}  // namespace

std::vector<float> random_weights(Bench& bench, const Setting& setting, int rows, int columns) {
  const float deviation = 1 / std::sqrt(static_cast<float>(columns));
  if (setting.coarse) return bench.coarse_noise(rows, columns, deviation);
  std::vector<float> weights = bench.noise(static_cast<size_t>(rows) * columns, deviation);
  // Packed formats keep outliers apart.
  if (setting.format_tolerance == 0) {
    for (size_t row = 0; row < static_cast<size_t>(rows); row += 3) weights[row * columns + row * 37 % columns] = 0.5f;
  }
  return weights;
}

WorkLimits work_limits(const ModelConfig& config) {
  WorkLimits limits{};
  limits.rows = kMostRows;
  limits.runs = kMostRuns;
  limits.decoder_heads = config.decoder.heads;
  limits.encoder_heads = config.vision.head_shape();
  limits.max_kv_length = kLongestContext;
  limits.vocabulary = std::max(config.decoder.vocabulary, kFewestTokens);
  for (const Product& product : products_of(config)) {
    limits.linear_inputs = std::max(limits.linear_inputs, size_t{kMostRows} * product.columns);
    if (product.epilogue == Epilogue::kF32) continue;
    limits.linear_outputs = std::max(limits.linear_outputs, size_t{kMostRows} * product.parts() * product.outputs);
  }
  return limits;
}

std::vector<Case> product_cases(const Setting& setting) {
  std::vector<Case> cases;
  for (const Product& product : products_of(setting.config)) {
    cases.push_back({product.name, [&setting, product](Bench& bench) { return multiply(bench, setting, product); }});
  }
  cases.push_back({"the products around a norm", [&](Bench& bench) { return around_norm(bench, setting); }});
  return cases;
}

}  // namespace swimbird::check
