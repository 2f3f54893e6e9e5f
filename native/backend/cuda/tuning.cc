#include "backend/cuda/tuning.h"

#include <charconv>
#include <sstream>

#include "base/error.h"

namespace swimbird::cuda {
namespace {

constexpr int kLargestNumber = 1 << 20;

int number_in(const std::string& item, int least) {
  int value = 0;
  const char* end = item.data() + item.size();
  const auto parsed = std::from_chars(item.data() + item.find('=') + 1, end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || value < least || value > kLargestNumber) {
    fail<std::invalid_argument>("CUDA tuning \"", item, "\" needs a whole number from ", least, " to ", kLargestNumber);
  }
  return value;
}

}  // namespace

Tuning parse_tuning(const std::string& list) {
  Tuning tuning;
  std::istringstream items(list);
  for (std::string item; std::getline(items >> std::ws, item, ',');) {
    if (item == "eager") {
      tuning.graphs = false;
    } else if (item == "overlap") {
      tuning.overlap = true;
    } else if (item == "wgmma") {
      tuning.wgmma = true;
    } else if (item == "fuse-norms") {
      tuning.fuse_norms = true;
    } else if (item == "fp8-inputs") {
      tuning.fp8_inputs = true;
    } else if (item.starts_with("small-rows=")) {
      tuning.small_rows = number_in(item, 0);
    } else if (item.starts_with("staging-kib=")) {
      tuning.staging_bytes = size_t{1024} * number_in(item, 8);
    } else if (item.starts_with("expansion-kib=")) {
      tuning.expansion_bytes = size_t{1024} * number_in(item, 8);
    } else {
      fail<std::invalid_argument>("Unknown CUDA tuning \"", item,
                                  "\". The choices are eager, overlap, wgmma, fuse-norms, fp8-inputs, "
                                  "small-rows=N, staging-kib=N and expansion-kib=N");
    }
  }
  return tuning;
}

}  // namespace swimbird::cuda
