// Runs every operation on a device and on a reference, at a model's widths, and compares their answers.
#pragma once

#include <vector>

#include "backend/backend.h"
#include "model/config.h"

namespace swimbird::check {

struct Finding {
  std::string operation;
  double worst;       // the largest error, as a share of its tolerance
  std::string fault;  // empty if it passed
};

// `device` was made with `options`, and is good for nothing afterwards: its graphs hold addresses that are gone.
// A GPU is held against the CPU back end, and the CPU against plain float64 arithmetic. Throws on dimensions that
// the device refuses.
std::vector<Finding> check_device(Backend& device, const BackendOptions& options, const ModelConfig& config);

// The same, but any fault is thrown, with the operation, the device and its driver.
void require_right_answers(Backend& device, const BackendOptions& options, const ModelConfig& config);

}  // namespace swimbird::check
