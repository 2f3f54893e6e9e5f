#include "engine/limits.h"

#include <algorithm>
#include <iomanip>

#include "base/error.h"
#include "scheduler/encoder_queue.h"
#include "speculation/pass_times.h"

namespace swimbird {
namespace {

constexpr int kUsualContext = 32768;
constexpr int kLeastUsefulContext = 1024;
constexpr int kMostImageTokens = 16384;
constexpr int kLeastLaneTokens = 64;
constexpr int kMostExportedTokens = 1024;  // 8 MiB of the 8B model's, which the host copies within a decode step
constexpr int kMostKvTokens = 1 << 26;
constexpr size_t kLeastBytesWorthDrafts = size_t{32} << 20;  // with fewer, a step is too quick to repay the choosing
constexpr size_t kRoomBesideCopy = size_t{2} << 30;

void require_range(const char* flag, std::optional<int> value, int least, int most) {
  if (value && (*value < least || *value > most)) fail(flag, " must be from ", least, " to ", most, ", not ", *value);
}

std::string gigabytes(size_t bytes) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << static_cast<double>(bytes) / 1e9 << " GB";
  return text.str();
}

}  // namespace

Limits choose_limits(const EngineOptions& options, const ModelConfig& config, const BackendInfo& backend) {
  require_range("--max-model-len", options.max_model_len, 2, std::min(config.max_positions, kMostKvTokens));
  require_range("--kv-cache-tokens", options.kv_cache_tokens, kPageTokens, kMostKvTokens);
  require_range("--max-batch-tokens", options.max_batch_tokens, 1, 1 << 16);
  require_range("--max-sequences", options.max_sequences, 1, 1 << 12);
  require_range("stepsInFlight", options.steps_in_flight, 1, 2);
  const int kv_tokens = options.kv_cache_tokens.value_or(kMostKvTokens);
  if (options.max_model_len > kv_tokens) {
    fail("--max-model-len ", *options.max_model_len, " does not fit in --kv-cache-tokens ", kv_tokens);
  }

  Limits limits;
  limits.max_model_len = options.max_model_len.value_or(std::min({config.max_positions, kUsualContext, kv_tokens}));
  limits.max_batch_tokens = options.max_batch_tokens.value_or(backend.max_batch_tokens);
  limits.max_sequences = std::min(options.max_sequences.value_or(backend.max_sequences), limits.max_batch_tokens);
  limits.steps_in_flight = options.steps_in_flight.value_or(backend.steps_in_flight);
  // A draft follows from the last token, so a step with drafts cannot be launched before the one before is read.
  const bool speculates = options.speculation.value_or(limits.steps_in_flight == 1 && backend.steps_in_flight == 1);
  if (speculates) limits.steps_in_flight = 1;
  limits.speculation = speculates ? Speculation::kText : Speculation::kOff;
  limits.max_checked_rows = speculates ? std::min(kMostCheckedRows, limits.max_batch_tokens) : 0;
  limits.max_outputs = std::max(limits.max_sequences, limits.max_checked_rows);
  limits.max_image_tokens = std::min(kMostImageTokens, limits.max_model_len);
  limits.image_pool_pages = backend.kv_fills_memory ? ceil_div(limits.max_image_tokens, kPageTokens) : 0;
  for (int tokens = limits.max_image_tokens; limits.lane_tokens.empty() || tokens >= kLeastLaneTokens; tokens /= 4) {
    limits.lane_tokens.push_back(tokens);
    limits.image_pool_pages += ceil_div(tokens, kPageTokens);
  }
  limits.encoder_chunk_patches = round_up(kPatchesPerToken * limits.max_batch_tokens, kLeastEncoderChunk);
  limits.max_exported_tokens = std::min(kMostExportedTokens, limits.max_batch_tokens);
  return limits;
}

void fit_memory(const EngineOptions& options, const BackendInfo& backend, size_t page_bytes, DraftCopy copy,
                Limits& limits, MemoryUse& use) {
  const bool is_wanted =
      options.speculation || options.drafts_at_any_cost || copy.replaced_bytes >= kLeastBytesWorthDrafts;
  if (!is_wanted) limits.speculation = Speculation::kOff;
  const bool copy_may_pay = limits.speculation != Speculation::kOff && copy.bytes < 0.7 * copy.replaced_bytes;
  const auto add_copy = [&] {
    limits.speculation = Speculation::kModel;
    use.weights += use.draft = copy.bytes;
  };
  if ((copy_may_pay && options.speculation) || options.drafts_at_any_cost) add_copy();

  // The rest of the process needs some memory too: decoded pictures on the host, graphs and libraries on a GPU.
  const size_t headroom = std::min<size_t>(backend.available_bytes / 16, size_t{3} << 30);
  const size_t taken = use.weights + use.scratch + headroom;
  const size_t room = backend.available_bytes - std::min(taken, backend.available_bytes);
  const int fitting = static_cast<int>(std::min<size_t>(room / page_bytes, kMostKvTokens / kPageTokens));

  const int least_tokens = options.max_model_len.value_or(std::min(kLeastUsefulContext, limits.max_model_len));
  const int least = ceil_div(options.kv_cache_tokens.value_or(least_tokens), kPageTokens);
  if (least > fitting) {
    fail("the model needs ", gigabytes(taken + least * page_bytes), " (weights ", gigabytes(use.weights), ", scratch ",
         gigabytes(use.scratch + headroom), ", KV cache of ", least * kPageTokens, " tokens ",
         gigabytes(least * page_bytes), "), but the ", backend.device, " has ", gigabytes(backend.available_bytes),
         " available. Lower --max-model-len, --kv-cache-tokens or --max-batch-tokens, use --quantization ",
         backend.device == "cpu" ? "int8 or int4" : "fp8", use.draft > 0 ? ", leave out --speculation" : "",
         ", or choose a smaller --model");
  }

  const int64_t context_pages = ceil_div(std::max(limits.max_model_len, kUsualContext), kPageTokens);
  const int64_t wanted = context_pages * (backend.kv_fills_memory ? limits.max_sequences : 1);
  limits.kv_pages = options.kv_cache_tokens ? least : static_cast<int>(std::min<int64_t>(wanted, fitting));
  limits.max_model_len = std::min(limits.max_model_len, limits.kv_pages * kPageTokens);
  use.kv = limits.kv_pages * page_bytes;

  // Unasked, the copy takes only memory that nothing else wants.
  const bool copy_fits = room - use.kv >= copy.bytes + std::min(copy.bytes, kRoomBesideCopy);
  if (use.draft == 0 && copy_may_pay && copy_fits) add_copy();
}

}  // namespace swimbird
