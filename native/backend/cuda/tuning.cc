#include "backend/cuda/tuning.h"

#include <charconv>
#include <sstream>

#include "base/error.h"

namespace swimbird::cuda {
namespace {

constexpr int kLargestNumber = 1 << 20;

int number_in(const std::string& item) {
  int value = 0;
  const char* end = item.data() + item.size();
  const auto parsed = std::from_chars(item.data() + item.find('=') + 1, end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || value < 0 || value > kLargestNumber) {
    fail<std::invalid_argument>("CUDA tuning \"", item, "\" needs a whole number from 0 to ", kLargestNumber);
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
      tuning.small_rows = number_in(item);
    } else {
      fail<std::invalid_argument>("Unknown CUDA tuning \"", item,
                                  "\". The choices are eager, overlap, wgmma, fuse-norms, fp8-inputs and small-rows=N");
    }
  }
  return tuning;
}

}  // namespace swimbird::cuda
