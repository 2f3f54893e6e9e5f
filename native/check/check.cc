#include "check/check.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "check/cases.h"
#include "check/reference_backend.h"

namespace swimbird::check {
namespace {

constexpr int kMostReferenceThreads = 8;

// Errors are judged by their root mean square over this many values, beside that of the values themselves. A sound
// device's then hardly varies, where the worst of millions of single errors would, and one wrong value still shows.
constexpr int kStretch = 64;

void judge(const Answer& actual, const Answer& expected, Finding& finding) {
  const int rows = static_cast<int>(actual.values.size() / actual.width), stretch = std::min(kStretch, actual.width);
  for (int row = 0; row < rows; ++row) {
    const float* got = &actual.values[static_cast<size_t>(row) * actual.width];
    const float* wanted = &expected.values[static_cast<size_t>(row) * expected.width % expected.values.size()];
    for (int end = stretch; end < actual.width + stretch; end += stretch) {
      const int first = std::min(end, actual.width) - stretch;
      float errors = 0, squares = 0;
      for (int i = first, at = first % expected.width; i < first + stretch; ++i) {
        errors += (got[i] - wanted[at]) * (got[i] - wanted[at]);
        squares += wanted[at] * wanted[at];
        if (++at == expected.width) at = 0;
      }
      if (errors == 0) continue;
      const double share = std::sqrt(errors / squares) / expected.tolerance;
      finding.worst = std::isnan(share) ? INFINITY : std::max(finding.worst, share);
      if (share <= 1 || !finding.fault.empty()) continue;

      int worst = first;
      const auto error_at = [&](int i) { return std::abs(got[i] - wanted[i % expected.width]); };
      for (int i = first; i < first + stretch; ++i) {
        if (std::isnan(got[i]) || error_at(i) > error_at(worst)) worst = i;
      }
      finding.fault = join(actual.what, ": value ", worst, " of row ", row, " is ", got[worst], ", not ",
                           wanted[worst % expected.width]);
    }
  }
}

// On CUDA, coarse values lose nothing in any format. The CPU's formats rotate them first, and so round them anyway.
Setting setting_for(const BackendInfo& device, const BackendOptions& options, const ModelConfig& config) {
  const bool quantizes = !options.quantization.empty(), loses = quantizes && device.device == "cpu";
  return {.config = config,
          .coarse = quantizes && !loses,
          .format_tolerance = !loses                           ? 0
                              : options.quantization == "int8" ? 0.08
                                                               : 0.5,
          .compresses_encoder = device.compresses_encoder,
          // The CPU's kernels do not change with a matrix's height. A full card is for the engine to report.
          .most_weights = std::min(device.device == "cpu" ? size_t{1} << 25 : SIZE_MAX, device.available_bytes / 8)};
}

}  // namespace

std::vector<Finding> check_device(Backend& device, const BackendOptions& options, const ModelConfig& config) {
  validate(config);
  const std::unique_ptr<Backend> reference =
      device.info().device == "cpu"
          ? make_reference_backend()
          : make_cpu_backend({.threads = std::min(options.threads, kMostReferenceThreads), .pack_weights = false});
  const Setting setting = setting_for(device.info(), options, config);
  device.reserve_workspace(work_limits(config));
  reference->reserve_workspace(work_limits(config));

  std::vector<Finding> findings;
  int graphs = 0;
  for (const auto cases : {row_cases, product_cases, attention_cases, sampling_cases}) {
    for (const auto& [operation, run] : cases(setting)) {
      Bench on_reference(*reference, /*abridged=*/true, graphs), on_device(device, /*abridged=*/false, graphs);
      const Answers expected = run(on_reference);
      Finding& finding = findings.emplace_back(Finding{operation, 0, ""});
      try {
        const Answers actual = run(on_device);
        for (size_t i = 0; i < actual.size(); ++i) judge(actual[i], expected[i], finding);
      } catch (const std::runtime_error& error) {
        finding = {operation, INFINITY, error.what()};
        return findings;  // after most of CUDA's errors, every later call fails too
      }
    }
  }
  return findings;
}

void require_right_answers(Backend& device, const BackendOptions& options, const ModelConfig& config) {
  for (const Finding& finding : check_device(device, options, config)) {
    if (finding.fault.empty()) continue;
    fail(device.info().name, " (", device.info().driver, ") failed its self-check in ", finding.operation, ": ",
         finding.fault, ". It will not serve. Run `swimbird check` with the same options, and report what it prints",
         options.tuning.empty() ? "" : ". It may pass without --cuda-tuning");
  }
}

}  // namespace swimbird::check
