// The operation suite shares the self-check's float64 arithmetic.
#pragma once

#include "check/oracle.h"

namespace swimbird::test {
using namespace check;
}
