#include "addon/to_js.h"

#include <algorithm>
#include <utility>

namespace swimbird::addon {
namespace {

template <class T>
Napi::TypedArrayOf<T> typed_array(Napi::Env env, const T* values, size_t count) {
  auto array = Napi::TypedArrayOf<T>::New(env, count);
  std::copy_n(values, count, array.Data());
  return array;
}

// Small arrays that share a buffer. While V8 collects garbage it does milliseconds of marking for each new buffer, so a
// batch with hundreds would hold the event loop.
class Views {
 public:
  Views(Napi::Env env, size_t bytes) : buffer_(Napi::ArrayBuffer::New(env, bytes)) {}

  template <class T>
  Napi::TypedArrayOf<T> next(size_t count) {
    const size_t offset = std::exchange(used_, used_ + count * sizeof(T));
    return Napi::TypedArrayOf<T>::New(buffer_.Env(), count, buffer_, offset);
  }

  template <class T>
  Napi::TypedArrayOf<T> copy(const T* values, size_t count) {
    auto array = next<T>(count);
    std::copy_n(values, count, array.Data());
    return array;
  }

 private:
  Napi::ArrayBuffer buffer_;
  size_t used_ = 0;
};

// Empty if the event is a bare token.
Napi::Object step_to_js(Napi::Env env, const Event& event, Views& views) {
  Napi::Object step;
  const auto set = [&](const char* name, const auto& value) {
    if (step.IsEmpty()) (step = Napi::Object::New(env))["token"] = event.sampled->token;
    step[name] = value;
  };
  if (event.top_logprobs != kNone) {
    set("logprob", event.sampled->logprob);
    set("topTokens", views.copy(event.sampled->top_tokens, event.top_logprobs));
    set("topLogprobs", views.copy(event.sampled->top_logprobs, event.top_logprobs));
  }
  if (event.cached_tokens) set("cachedTokens", *event.cached_tokens);
  if (event.times) {
    auto times = Napi::Object::New(env);
    times["queueSeconds"] = event.times->queue_seconds;
    times["encoderSeconds"] = event.times->encoder_seconds;
    times["prefillSeconds"] = event.times->prefill_seconds;
    set("times", times);
  }
  if (event.finish) set("finish", event.finish == Finish::kStop ? "stop" : "length");
  if (!event.vector.empty()) set("vector", typed_array(env, event.vector.data(), event.vector.size()));
  if (event.maps) {
    auto maps = Napi::Array::New(env);
    for (const std::vector<float>& map : *event.maps) maps[maps.Length()] = typed_array(env, map.data(), map.size());
    set("maps", maps);
  }
  return step;
}

}  // namespace

Napi::Object device_info_to_js(Napi::Env env, const BackendInfo& info, double weight_bits,
                               const std::string& cuda_unavailable) {
  auto out = Napi::Object::New(env);
  out["device"] = info.device;
  out["name"] = info.name;
  out["availableBytes"] = info.available_bytes;
  out["weightBits"] = weight_bits;
  if (!cuda_unavailable.empty()) out["cudaUnavailable"] = cuda_unavailable;
  return out;
}

Napi::Object engine_info_to_js(Napi::Env env, const Runner& runner, const std::string& cuda_unavailable) {
  Napi::Object out = device_info_to_js(env, runner.backend().info(), weight_bits(runner.backend()), cuda_unavailable);
  const Limits& limits = runner.limits();
  out["maxModelLen"] = limits.max_model_len;
  out["kvCacheTokens"] = limits.kv_pages * kPageTokens;
  out["maxBatchTokens"] = limits.max_batch_tokens;
  out["maxSequences"] = limits.max_sequences;
  out["maxImageTokens"] = limits.max_image_tokens;
  out["weightBytes"] = runner.memory_use().weights;
  out["speculation"] = std::array{"off", "text", "model"}[static_cast<int>(limits.speculation)];
  out["draftBytes"] = runner.memory_use().draft;
  out["kvBytes"] = runner.memory_use().kv;
  out["scratchBytes"] = runner.memory_use().scratch;
  return out;
}

Napi::Object stats_to_js(Napi::Env env, const EngineStats& stats, const Limits& limits) {
  auto out = Napi::Object::New(env);
  out["waiting"] = stats.waiting;
  out["running"] = stats.running;
  out["kvPages"] = limits.kv_pages;
  out["kvPagesUsed"] = stats.kv_pages_used;
  out["kvPagesCached"] = stats.kv_pages_cached;
  out["kvPageTokens"] = kPageTokens;
  out["secondsInStep"] = stats.seconds_in_step;
  out["steps"] = stats.steps;
  out["preemptions"] = stats.preemptions;
  out["promptTokens"] = stats.prompt_tokens;
  out["cachedPromptTokens"] = stats.cached_prompt_tokens;
  out["draftedTokens"] = stats.drafted_tokens;
  out["acceptedTokens"] = stats.accepted_tokens;
  out["imagesEncoded"] = stats.images_encoded;
  out["imageCacheHits"] = stats.image_cache_hits;
  return out;
}

// Most events are a bare token, and an object for each would cost more than all else that a token takes.
Napi::Object events_to_js(Napi::Env env, const EventBatch& batch) {
  size_t bytes = 3 * batch.events.size() * sizeof(double);
  for (const Event& event : batch.events) bytes += std::max(event.top_logprobs, 0) * (sizeof(int32_t) + sizeof(float));
  Views views(env, bytes);
  auto numbers = views.next<double>(3 * batch.events.size());
  auto steps = Napi::Array::New(env);
  double* next = numbers.Data();
  for (uint32_t i = 0; i < batch.events.size(); ++i) {
    const Event& event = batch.events[i];
    *next++ = static_cast<double>(event.id);
    *next++ = event.sample;
    *next++ = event.sampled ? event.sampled->token : kNone;
    if (!event.sampled) continue;
    if (const Napi::Object step = step_to_js(env, event, views); !step.IsEmpty()) steps[i] = step;
  }
  auto out = Napi::Object::New(env);
  out["numbers"] = numbers;
  out["steps"] = steps;
  out["more"] = batch.more;
  if (batch.failure) out["failure"] = *batch.failure;
  return out;
}

}  // namespace swimbird::addon
