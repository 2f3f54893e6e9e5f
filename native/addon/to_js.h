// The engine's structs, as the shapes of src/engine/types.ts and src/engine/addon.ts.
#pragma once

#include <napi.h>

#include "engine/engine.h"

namespace swimbird::addon {

Napi::Object device_info_to_js(Napi::Env env, const BackendInfo& info, double weight_bits,
                               const std::string& cuda_unavailable);
Napi::Object engine_info_to_js(Napi::Env env, const Runner& runner, const std::string& cuda_unavailable);
Napi::Object stats_to_js(Napi::Env env, const EngineStats& stats, const Limits& limits);
Napi::Object events_to_js(Napi::Env env, const EventBatch& batch);

}  // namespace swimbird::addon
