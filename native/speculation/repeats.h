#pragma once

#include "scheduler/sequence.h"

namespace swimbird {

inline constexpr int kLongestRepeat = 8;

struct Repeat {
  int length = 0;  // of the match, up to kLongestRepeat; 0 if there is none
  int32_t next = kNone;
};

// Finds the longest earlier text that a sequence and its draft end with, the latest among equals, and the token that
// followed it. It reads four bytes for each token, where attention reads thousands, so it needs no index.
Repeat find_repeat(const Sequence& sequence);

}  // namespace swimbird
