#include "backend/cpu/cpu_backend.h"
#include "test/ops/targets.h"

namespace swimbird::test {

std::vector<Target> targets() {
  std::vector<Target> all;
  for (const std::string& set : cpu_instruction_sets()) {
    const auto make = [set](BackendOptions options) { return make_cpu_backend(options, set); };
    all.push_back({.name = set, .make = make, .quantization = "int8", .int4 = true});
  }
  return all;
}

}  // namespace swimbird::test
