#include "addon/session.h"

#include <atomic>
#include <cstdlib>

#include "addon/async.h"
#include "addon/check.h"
#include "addon/from_js.h"
#include "addon/to_js.h"
#include "base/error.h"

namespace swimbird::addon {
namespace {

constexpr std::chrono::seconds kLongestHalt{5};

uint64_t read_id(const Napi::CallbackInfo& call) { return Field(call[0], "id").large_integer(); }

// `engine_` is touched only on the JavaScript thread. Loading and closing hand it to and from a worker.
class Session : public Napi::ObjectWrap<Session> {
 public:
  static Napi::Function define(Napi::Env env) {
    return DefineClass(env, "Session",
                       {
                           method<&Session::load>("load"),
                           method<&Session::progress>("progress"),
                           method<&Session::submit>("submit"),
                           method<&Session::permit>("permit"),
                           method<&Session::set_paused>("setPaused"),
                           method<&Session::halt>("halt"),
                           method<&Session::cancel>("cancel"),
                           method<&Session::take_events>("takeEvents"),
                           method<&Session::stats>("stats"),
                           method<&Session::keep_alive>("keepAlive"),
                           method<&Session::close>("close"),
                       });
  }

  explicit Session(const Napi::CallbackInfo& call) : ObjectWrap(call) {
    // The finaliser also runs when the environment ends without close(). The engine's thread must not outlive it.
    wake_ = Napi::ThreadSafeFunction::New(call.Env(), call[0].As<Napi::Function>(), "swimbird", 0, 1,
                                          [this, held = hold(call)](Napi::Env) { engine_.reset(); });
    wake_.Unref(call.Env());
  }

 private:
  using Method = Napi::Value (Session::*)(const Napi::CallbackInfo&);

  template <Method kMethod>
  static PropertyDescriptor method(const char* name) {
    return InstanceMethod(name, &Session::call_guarded<kMethod>);
  }

  template <Method kMethod>
  Napi::Value call_guarded(const Napi::CallbackInfo& call) {
    return guarded(call.Env(), [&] { return (this->*kMethod)(call); });
  }

  // Keeps the session from being collected.
  static std::shared_ptr<Napi::ObjectReference> hold(const Napi::CallbackInfo& call) {
    return std::make_shared<Napi::ObjectReference>(Napi::Persistent(call.This().As<Napi::Object>()));
  }

  Napi::Value load(const Napi::CallbackInfo& call) {
    struct Loaded {
      std::unique_ptr<Engine> engine;
      std::string cuda_unavailable;
    };
    const Field options(call[1], "options");
    const auto loaded = std::make_shared<Loaded>();
    return in_background(
        call.Env(),
        [this, loaded, spec = read_model_spec({call[0], "spec"}), device = options["device"].text(),
         backend_options = read_backend_options(options), engine_options = read_engine_options(options)] {
          OpenedDevice opened = open_checked_device(device, backend_options, spec.config);
          loaded->cuda_unavailable = opened.cuda_unavailable;
          const auto progress = [&](size_t bytes, size_t total) {
            if (closed_) fail("the engine is closed");
            total_bytes_ = total;
            loaded_bytes_ = bytes;
          };
          loaded->engine = std::make_unique<Engine>(std::move(opened.backend), spec, engine_options, progress,
                                                    [wake = wake_] { wake.NonBlockingCall(); });
        },
        [this, loaded, held = hold(call)](Napi::Env env) {
          engine_ = std::move(loaded->engine);
          return engine_info_to_js(env, engine_->runner(), loaded->cuda_unavailable);
        });
  }

  Napi::Value progress(const Napi::CallbackInfo& call) {
    auto out = Napi::Object::New(call.Env());
    out["loadedBytes"] = loaded_bytes_.load();
    out["totalBytes"] = total_bytes_.load();
    return out;
  }

  Napi::Value submit(const Napi::CallbackInfo& call) {
    Request request = read_request({call[1], "request"}, engine().spec().config.vision.patch_size);
    request.id = read_id(call);
    engine().submit(std::move(request));
    return call.Env().Undefined();
  }

  Napi::Value permit(const Napi::CallbackInfo& call) {
    engine().permit(read_id(call), Field(call[1], "sample").integer(), read_permit({call[2], "permit"}));
    return call.Env().Undefined();
  }

  Napi::Value cancel(const Napi::CallbackInfo& call) {
    engine().cancel(read_id(call), Field(call[1], "sample").optional_integer());
    return call.Env().Undefined();
  }

  Napi::Value set_paused(const Napi::CallbackInfo& call) {
    engine().set_paused(read_id(call), Field(call[1], "paused").boolean());
    return call.Env().Undefined();
  }

  Napi::Value take_events(const Napi::CallbackInfo& call) { return events_to_js(call.Env(), engine().take_events()); }

  Napi::Value stats(const Napi::CallbackInfo& call) {
    return stats_to_js(call.Env(), engine().stats(), engine().runner().limits());
  }

  Napi::Value keep_alive(const Napi::CallbackInfo& call) {
    if (!closed_) Field(call[0], "keepAlive").boolean() ? wake_.Ref(call.Env()) : wake_.Unref(call.Env());
    return call.Env().Undefined();
  }

  // exit() runs no finaliser of ours, but does destroy the CUDA runtime. If the engine's thread will not stop first,
  // as when a card hangs, the process leaves before that: the handler registered last runs first.
  Napi::Value halt(const Napi::CallbackInfo& call) {
    static int status;
    status = Field(call[0], "status").integer();
    if (engine_ && !engine_->stop_within(kLongestHalt)) std::atexit([] { std::_Exit(status); });
    return call.Env().Undefined();
  }

  // During a load, it makes the load fail at the next tensor.
  Napi::Value close(const Napi::CallbackInfo& call) {
    if (closed_.exchange(true)) fail("the engine is closed");
    const auto leaving = std::make_shared<std::unique_ptr<Engine>>(std::move(engine_));
    return in_background(
        call.Env(), [leaving] { leaving->reset(); },
        [wake = wake_](Napi::Env env) {
          wake.Release();
          return env.Undefined();
        });
  }

  Engine& engine() {
    if (!engine_) fail("the engine is closed");
    return *engine_;
  }

  std::unique_ptr<Engine> engine_;
  Napi::ThreadSafeFunction wake_;
  std::atomic<size_t> loaded_bytes_ = 0, total_bytes_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace

Napi::Function session_class(Napi::Env env) { return Session::define(env); }

}  // namespace swimbird::addon
