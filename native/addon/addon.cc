// The addon's entry point. src/engine/addon.ts gives its types.
#include "addon/async.h"
#include "addon/check.h"
#include "addon/device.h"
#include "addon/from_js.h"
#include "addon/session.h"
#include "addon/sockets.h"
#include "addon/to_js.h"
#include "base/error.h"

namespace swimbird::addon {
namespace {

Napi::Value probe(const Napi::CallbackInfo& call) {
  const Field options(call[0], "options");
  const auto found = std::make_shared<std::tuple<BackendInfo, double, std::string>>();
  return in_background(
      call.Env(),
      [found, device = options["device"].text(), backend_options = read_backend_options(options)] {
        const OpenedDevice opened = open_device(device, backend_options);
        *found = {opened.backend->info(), weight_bits(*opened.backend), opened.cuda_unavailable};
      },
      [found](Napi::Env env) {
        const auto& [info, bits, cuda_unavailable] = *found;
        return device_info_to_js(env, info, bits, cuda_unavailable);
      });
}

Napi::Value resize_rows(const Napi::CallbackInfo& call) {
  const RgbImage from = read_image({call[0], "from"}), to = read_image({call[1], "to"});
  const int first = Field(call[2], "firstRow").integer(), end = Field(call[3], "endRow").integer();
  if (first < 0 || first >= end || end > to.size.height) fail<std::range_error>("the rows are outside the image");
  const auto held = std::make_shared<std::array<Napi::ObjectReference, 2>>();
  for (int i = 0; i < 2; ++i)
    (*held)[i] = Napi::Persistent(call[i].As<Napi::Object>().Get("pixels").As<Napi::Object>());
  return in_background(
      call.Env(), [=] { cpu::resize_rows(from.pixels, from.size, to.pixels, to.size, first, end); },
      [held](Napi::Env env) { return env.Undefined(); });
}

Napi::Object init(Napi::Env env, Napi::Object exports) {
  exports["acceptPending"] = function(env, accept_pending);
  exports["duplicateSocket"] = function(env, duplicate_socket);
  exports["discardPending"] = function(env, discard_pending);
  exports["Session"] = session_class(env);
  exports["check"] = function(env, check_host);
  exports["probe"] = function(env, probe);
  exports["resizeRows"] = function(env, resize_rows);
  return exports;
}

}  // namespace

NODE_API_MODULE(swimbird, init)

}  // namespace swimbird::addon
