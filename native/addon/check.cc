#include "addon/check.h"

#include "addon/async.h"
#include "addon/from_js.h"
#include "addon/to_js.h"
#include "check/check.h"

namespace swimbird::addon {

OpenedDevice open_checked_device(const std::string& device, const BackendOptions& options, const ModelConfig& config) {
  OpenedDevice opened = open_device(device, options);
  if (opened.backend->info().device == "cpu") return opened;
  check::require_right_answers(*opened.backend, options, config);
  // The one that serves counts its free memory once the check has given all of its own back.
  opened.backend.reset();
  return open_device("cuda", options);
}

Napi::Value check_host(const Napi::CallbackInfo& call) {
  struct Checked {
    BackendInfo info;
    double weight_bits;
    std::string cuda_unavailable;
    std::vector<check::Finding> findings;
  };
  const Field options(call[1], "options");
  const auto checked = std::make_shared<Checked>();
  return in_background(
      call.Env(),
      [checked, config = read_model_config({call[0], "dimensions"}), device = options["device"].text(),
       backend_options = read_backend_options(options)] {
        const OpenedDevice opened = open_device(device, backend_options);
        *checked = {opened.backend->info(), weight_bits(*opened.backend), opened.cuda_unavailable,
                    check::check_device(*opened.backend, backend_options, config)};
      },
      [checked](Napi::Env env) {
        auto findings = Napi::Array::New(env);
        for (const auto& [operation, worst, fault] : checked->findings) {
          auto finding = Napi::Object::New(env);
          finding["operation"] = operation;
          finding["worst"] = worst;
          if (!fault.empty()) finding["fault"] = fault;
          findings[findings.Length()] = finding;
        }
        Napi::Object out = device_info_to_js(env, checked->info, checked->weight_bits, checked->cuda_unavailable);
        out["driver"] = checked->info.driver;
        out["findings"] = findings;
        return out;
      });
}

}  // namespace swimbird::addon
