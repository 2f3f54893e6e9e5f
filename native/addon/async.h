#pragma once

#include <napi.h>

#include <functional>
#include <stdexcept>

namespace swimbird::addon {

// Runs `work` on libuv's pool, then resolves with `result()`, or rejects with what `work` threw.
inline Napi::Promise in_background(Napi::Env env, std::function<void()> work,
                                   std::function<Napi::Value(Napi::Env)> result) {
  struct Worker : Napi::AsyncWorker {
    explicit Worker(Napi::Env env) : AsyncWorker(env), deferred(env) {}
    void Execute() override { work(); }
    void OnOK() override { deferred.Resolve(result(Env())); }
    void OnError(const Napi::Error& error) override { deferred.Reject(error.Value()); }

    Napi::Promise::Deferred deferred;
    std::function<void()> work;
    std::function<Napi::Value(Napi::Env)> result;
  };
  auto* worker = new Worker(env);  // deletes itself
  worker->work = std::move(work);
  worker->result = std::move(result);
  const Napi::Promise promise = worker->deferred.Promise();
  worker->Queue();
  return promise;
}

// Turns the C++ exceptions of `body` into JavaScript errors.
template <class Body>
Napi::Value guarded(Napi::Env env, const Body& body) {
  try {
    return body();
  } catch (const Napi::Error&) {
    throw;
  } catch (const std::range_error& error) {
    throw Napi::RangeError::New(env, error.what());
  } catch (const std::exception& error) {
    throw Napi::Error::New(env, error.what());
  }
}

template <class Body>
Napi::Function function(Napi::Env env, Body body) {
  return Napi::Function::New(
      env, [body](const Napi::CallbackInfo& call) { return guarded(call.Env(), [&] { return body(call); }); });
}

}  // namespace swimbird::addon
