// Sampling and the latent transition, a block to a row, so that no step waits for the host.
#include <cfloat>

#include "backend/cuda/kernels/select.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kMostThreads = 1024;

struct SampleShared {
  Slot slot;
  float partial[kWarp];
  SelectShared select;
};

// Gives every float a place in the order: NaN comes last, and -0 is 0.
__device__ __forceinline__ float tidy(float score) { return fminf(fmaxf(score, -FLT_MAX), FLT_MAX) + 0.f; }

template <class Score>
__device__ __forceinline__ int draw(Candidates<Score> candidates, const Slot& slot) {
  SelectShared& shared = candidates.shared;
  const SamplingParams& params = slot.params;
  const Rank own = candidates.own_best(), best = best_in_block(own, shared);
  if (!(params.temperature > 0)) return token_of(best);
  const float top = score_of(best), temperature = params.temperature;
  const auto log_odds = [=](float score) { return (score - top) / temperature; };

  if (params.min_p > 0) candidates.floor = fminf(top, top + temperature * logf(params.min_p));
  if (params.top_k > 0) candidates.keep_at_least(params.top_k, own);
  if (params.min_p > 0 || params.top_k > 0) {
    const int count = candidates.list();
    if (params.top_k > 0 && count > params.top_k) {
      candidates.floor =
          threshold(params.top_k, shared, [&](auto add) { candidates.each([&](float score, int) { add(score, 1); }); });
    }
  }
  if (params.top_p < 1) {
    const auto mass_of = [=](float score) { return static_cast<uint32_t>(expf(log_odds(score)) * 0x1p31f + 0.5f); };
    Rank mass = 0;
    candidates.each([&](float score, int) { mass += mass_of(score); });
    mass = reduce_block(mass, Rank{0}, Sum(), shared.ranks);
    const Rank wanted = Max()(static_cast<Rank>(ceil(static_cast<double>(mass) * params.top_p)), Rank{1});
    candidates.floor = threshold(
        wanted, shared, [&](auto add) { candidates.each([&](float score, int) { add(score, mass_of(score)); }); });
  }

  // The noise spans less than this, so a token further behind cannot win, and its noise need not be made.
  constexpr float kNoiseSpan = 26;
  Rank winner = rank_of(-INFINITY, token_of(best));
  candidates.each([&](float score, int token) {
    if (log_odds(score) > -kNoiseSpan && score > -FLT_MAX)  // a masked token stays out at any temperature
      winner = Max()(winner, rank_of(log_odds(score) + gumbel_noise(slot, token), token));
  });
  return token_of(best_in_block(winner, shared));
}

template <class Score>
__device__ __forceinline__ void report_logprobs(Candidates<Score> candidates, SampleShared& shared, Sampled& out) {
  const Rank own = candidates.own_best();
  const float top = score_of(best_in_block(own, shared.select));
  float sum = 0;
  candidates.each([&](float score, int) { sum += expf(score - top); });
  const float log_sum = logf(reduce_block(sum, 0.f, Sum(), shared.partial));
  if (thread_index() == 0) out.logprob = candidates.score(shared.slot.token) - top - log_sum;

  const int count = shared.slot.params.top_logprobs;
  if (count == 0) return;
  candidates.keep_at_least(count, own);
  candidates.list();
  Rank last = ~Rank{0};
  for (int i = 0; i < count; ++i) {
    last = best_in_block(candidates.own_best(last), shared.select);
    if (thread_index() != 0) continue;
    out.top_tokens[i] = last ? token_of(last) : 0;  // the vocabulary may be smaller than `count`
    out.top_logprobs[i] = last ? score_of(last) - top - log_sum : -INFINITY;
  }
}

// Logits are adjusted as they are read, which leaves the raw ones for the log-probabilities.
__global__ void __launch_bounds__(kMostThreads, 1) sample_kernel(const __grid_constant__ Sample op) {
  await_inputs();
  auto& shared = shared_memory<SampleShared>();
  if (op.slot_indices[blockIdx.x] == kNone) return;
  const size_t slot_index = op.slot_indices[blockIdx.x];
  if (thread_index() == 0) shared.slot = op.slots[slot_index];
  __syncthreads();
  const Slot& slot = shared.slot;
  const int size = op.vocabulary.size;
  const float* logits = op.logits + size_t{blockIdx.x} * size;
  uint16_t* history = has_penalties(slot.params) ? op.history + slot_index * size : nullptr;
  const float* bias = slot.params.has_bias ? op.bias + slot_index * size : nullptr;
  const uint32_t* mask = slot.masking == Masking::kOff ? nullptr : op.masks + slot_index * mask_words(size);
  const auto raw = [=](int token) { return tidy(logits[token]); };
  const auto adjusted = [&](int token) {
    return tidy(adjusted_logit(logits[token], token, slot, op.vocabulary, history, bias, mask));
  };

  const int drawn = adjusts_logits(slot) ? draw(Candidates<decltype(adjusted)>{adjusted, size, shared.select}, slot)
                                         : draw(Candidates<decltype(raw)>{raw, size, shared.select}, slot);
  __syncthreads();  // every thread has done with the slot as it was
  Sampled& out = op.out[blockIdx.x];
  if (thread_index() == 0) {
    out.token = advance(shared.slot, drawn, op.vocabulary, history);
    op.slots[slot_index] = slot;
  }
  __syncthreads();
  if (feeds_back(slot)) {
    for (int i = 4 * thread_index(); i < op.width; i += 4 * thread_count()) {
      store4(op.feedback + slot_index * op.width + i, load4(op.hidden + size_t{blockIdx.x} * op.width + i));
    }
  }
  if (slot.params.top_logprobs != kNone)
    report_logprobs(Candidates<decltype(raw)>{raw, size, shared.select}, shared, out);
}

}  // namespace

void sample(const Queue& queue, const Sample& op) {
  launch<sample_kernel, SampleShared>(queue, op.count, threads_for(op.vocabulary.size / 16, kMostThreads), op);
}

}  // namespace swimbird::cuda
