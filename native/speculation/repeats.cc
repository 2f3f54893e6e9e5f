#include "speculation/repeats.h"

namespace swimbird {

Repeat find_repeat(const Sequence& sequence) {
  const int last = sequence.length() + static_cast<int>(sequence.draft.size()) - 1;
  const int32_t last_token = sequence.token(last);
  Repeat best;
  for (int end = last - 1; end >= 0 && best.length < kLongestRepeat; --end) {
    if (sequence.token(end) != last_token) continue;
    int length = 1;
    while (length < kLongestRepeat && length <= end && sequence.token(end - length) == sequence.token(last - length)) {
      ++length;
    }
    if (length > best.length) best = {length, sequence.token(end + 1)};
  }
  return best;
}

}  // namespace swimbird
