#include "scheduler/kv_pages.h"

#include <algorithm>
#include <utility>

namespace swimbird {

void extend_pages(Sequence& sequence, int entries, PagePool& pool) {
  while (pages_short(sequence, entries) > 0) sequence.held.pages.push_back(pool.allocate());
}

// Last pages first, so that the cache forgets a prefix from its end.
void truncate_pages(Sequence& sequence, int entries, PagePool& pool) {
  Sequence::Holdings& held = sequence.held;
  for (; std::ssize(held.pages) > pages_for(entries); held.pages.pop_back()) pool.release(held.pages.back());
  held.computed = std::min(held.computed, entries);
}

void reuse_prefix(Sequence& sequence, PagePool& pool) {
  Sequence::Holdings& held = sequence.held;
  while (held.chained_pages < sequence.shareable_length() / kPageTokens) {
    const auto hit = pool.acquire(held.chain, sequence.page_key(held.chained_pages));
    if (!hit) return;
    if (std::ssize(held.pages) == held.chained_pages) {
      held.pages.push_back(hit->page);
    } else {
      pool.release(std::exchange(held.pages.back(), hit->page));  // a page that it had only begun
    }
    held.chain = hit->prefix;
    const int reused = ++held.chained_pages * kPageTokens - held.computed;
    held.computed += reused;
    sequence.cached_tokens += reused;
  }
}

void publish_prefix(Sequence& sequence, PagePool& pool) {
  Sequence::Holdings& held = sequence.held;
  const int full_pages = std::min(held.computed, sequence.shareable_length()) / kPageTokens;
  for (int& page = held.chained_pages; page < full_pages; ++page) {
    held.chain = pool.publish(held.pages[page], held.chain, sequence.page_key(page));
  }
}

}  // namespace swimbird
