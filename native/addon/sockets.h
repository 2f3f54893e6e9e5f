// What Node's sockets cannot do quickly enough under a flood. Each takes a descriptor, and gives -1 for a failure.
#pragma once

#include <napi.h>

namespace swimbird::addon {

Napi::Value accept_pending(const Napi::CallbackInfo& call);
Napi::Value duplicate_socket(const Napi::CallbackInfo& call);
Napi::Value discard_pending(const Napi::CallbackInfo& call);

}  // namespace swimbird::addon
