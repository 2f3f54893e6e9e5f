// The back ends that one test program runs the suite on. Each program links its own list.
#pragma once

#include <ostream>
#include <vector>

#include "backend/backend.h"

namespace swimbird::test {

struct Target {
  std::string name;
  std::function<std::unique_ptr<Backend>(BackendOptions)> make;
  std::string quantization;              // a lossy weight format to check too
  bool full_size = false;                // fast enough for the 8B model's own shapes
  std::vector<std::string> suites = {};  // a variant lists those that it affects
  bool fp8_inputs = false;               // large products round their inputs as they do their weights
  bool int4 = false;                     // it has that format as well
};

inline std::ostream& operator<<(std::ostream& out, const Target& target) { return out << target.name; }

std::vector<Target> targets();

}  // namespace swimbird::test
