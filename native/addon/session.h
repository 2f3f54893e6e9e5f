#pragma once

#include <napi.h>

namespace swimbird::addon {

// An engine's lifetime, as NativeSession in src/engine/addon.ts describes it.
Napi::Function session_class(Napi::Env env);

}  // namespace swimbird::addon
