// Sampling without a sort: each filter is a threshold on the logits, found by bisection.

SB_INLINE F32 load_logits(const float* logits, int at, int size) { return load(logits + at, size - at, -kInfinity); }

float largest_logit(const float* logits, int size) {
  F32 largest = splat(-kInfinity);
  for (int i = 0; i < size; i += kLanes) largest = max(load_logits(logits, i, size), largest);
  return max_lanes(largest);
}

// Writes exp((logit - largest) / temperature), padded to whole vectors, and returns the sum.
float weigh_logits(const float* logits, int size, float largest, float temperature, float* weights) {
  F32 total{};
  for (int i = 0; i < size; i += kLanes) {
    const F32 weight = exp2((load_logits(logits, i, size) - largest) / temperature * kLog2E);
    store(weights + i, weight);
    total += weight;
  }
  return sum_lanes(total);
}

// The weight of the logits from `threshold` up, or their number if `weights` is null.
float mass_from(float threshold, const float* logits, int size, const float* weights) {
  F32 total{};
  for (int i = 0; i < size; i += kLanes) {
    total += load_logits(logits, i, size) >= threshold ? (weights ? load(weights + i) : splat(1)) : F32{};
  }
  return sum_lanes(total);
}

// Maps floats to integers of the same order, and back.
SB_INLINE int32_t flip_negative(int32_t bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

// The highest threshold in [lowest, highest] that keeps `mass`, or `lowest` if none does.
float threshold_keeping(float mass, float lowest, float highest, const float* logits, int size, const float* weights) {
  const auto to_logit = [](int64_t rank) {
    const int32_t bits = flip_negative(static_cast<int32_t>(rank));
    return load<float>(&bits);
  };
  int64_t low = flip_negative(load<int32_t>(&lowest)), high = flip_negative(load<int32_t>(&highest));
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    if (mass_from(to_logit(middle), logits, size, weights) >= mass) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return to_logit(low);
}

int32_t draw(const float* logits, int size, const Slot& slot, float* weights) {
  const SamplingParams& params = slot.params;
  const float largest = largest_logit(logits, size);
  if (params.temperature == 0 || !std::isfinite(largest)) {
    return static_cast<int32_t>(std::find(logits, logits + size, largest) - logits) % size;
  }
  weigh_logits(logits, size, largest, params.temperature, weights);
  float threshold =
      std::max(largest + params.temperature * std::log(params.min_p), std::numeric_limits<float>::lowest());
  if (params.top_k > 0) {
    threshold = threshold_keeping(static_cast<float>(params.top_k), threshold, largest, logits, size, nullptr);
  }
  if (params.top_p < 1) {
    const float mass = params.top_p * mass_from(threshold, logits, size, weights);
    threshold = threshold_keeping(mass, threshold, largest, logits, size, weights);
  }

  int32_t best = 0;
  float best_score = -kInfinity, odds_to_beat = 0;
  for (int32_t token = 0; token < size; ++token) {
    // The noise's bound rules out nearly every token without a logarithm.
    if (!(logits[token] >= threshold) || weights[token] < odds_to_beat * uniform_noise(slot, token)) continue;
    const float score = (logits[token] - largest) / params.temperature + gumbel_noise(slot, token);
    if (score <= best_score) continue;
    best = token;
    best_score = score;
    odds_to_beat = 0.999f * std::exp(score);
  }
  return best;
}

void list_top_logprobs(const float* logits, int size, int count, float log_total, Sampled& out) {
  int listed = 0;
  for (int32_t token = 0; token < size && count > 0; ++token) {
    if (listed == count && !(logits[token] > logits[out.top_tokens[count - 1]])) continue;
    int place = listed < count ? listed++ : count - 1;
    for (; place > 0 && logits[token] > logits[out.top_tokens[place - 1]]; --place) {
      out.top_tokens[place] = out.top_tokens[place - 1];
    }
    out.top_tokens[place] = token;
  }
  for (int i = 0; i < listed; ++i) out.top_logprobs[i] = logits[out.top_tokens[i]] - log_total;
}

void sample(const Sample& op, const Context& context) {
  const int size = op.vocabulary.size;
  context.pool.for_each(op.count, 64.0 * op.count * size, [&](int row, int thread) {
    if (op.slot_indices[row] == kNone) return;
    const size_t index = op.slot_indices[row];
    Slot& slot = op.slots[index];
    uint16_t* history = op.history + index * size;
    const float* bias = op.bias + index * size;
    const uint32_t* mask = slot.masking == Masking::kOff ? nullptr : op.masks + index * mask_words(size);
    const float* raw = op.logits + static_cast<size_t>(row) * size;
    float* weights = context.thread_scratch<float>(thread);
    float* adjusted = weights + round_up(size, kLanes);

    const bool adjusts = adjusts_logits(slot);
    const Slot before = slot;  // a copy, which the compiler knows that the loop does not change
    for (int32_t token = 0; adjusts && token < size; ++token) {
      adjusted[token] = adjusted_logit(raw[token], token, before, op.vocabulary, history, bias, mask);
    }
    Sampled& out = op.out[row];
    out.token = advance(slot, draw(adjusts ? adjusted : raw, size, before, weights), op.vocabulary, history);
    if (feeds_back(slot)) std::copy_n(op.hidden + row * op.width, op.width, op.feedback + index * op.width);

    if (slot.params.top_logprobs == kNone) return;
    const float largest = largest_logit(raw, size);
    const float log_total = largest + std::log(weigh_logits(raw, size, largest, 1, weights));
    out.logprob = raw[out.token] - log_total;
    list_top_logprobs(raw, size, slot.params.top_logprobs, log_total, out);
  });
}
