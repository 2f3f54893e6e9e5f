#pragma once

#include "engine/runner.h"
#include "speculation/speculator.h"

namespace swimbird {

// Runs the model's small copy, as DraftTools::run_copy describes. The copy reads the exact model's KV entries, and
// stores its own only past them, where the exact model will store again before it reads.
double run_copy(Runner& runner, std::vector<CopyTask>& tasks);

}  // namespace swimbird
