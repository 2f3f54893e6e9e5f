#pragma once

#include <napi.h>

#include "addon/device.h"
#include "model/config.h"

namespace swimbird::addon {

// As open_device, but a GPU must first give right answers at the model's dimensions.
OpenedDevice open_checked_device(const std::string& device, const BackendOptions& options, const ModelConfig& config);

// check(dimensions, options), as src/engine/check.ts describes it.
Napi::Value check_host(const Napi::CallbackInfo& call);

}  // namespace swimbird::addon
