// Nothing that passes these can make a kernel read or write out of bounds, or stall the scheduler.
#pragma once

#include "engine/limits.h"
#include "engine/model_spec.h"
#include "scheduler/request.h"

namespace swimbird {

void validate_vocabulary(const Vocabulary& vocabulary);

// These throw std::range_error.
void validate_permit(const Permit& permit, int vocabulary);
void validate_request(const Request& request, const ModelSpec& spec, const Limits& limits);

}  // namespace swimbird
