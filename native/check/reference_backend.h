#pragma once

#include "backend/backend.h"

namespace swimbird::check {

// The oracle's float64 arithmetic as a back end. It shares no kernel with the others, and is far too slow to serve.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace swimbird::check
