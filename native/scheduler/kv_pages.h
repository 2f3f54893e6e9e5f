// Each sequence's pages of the KV pool, and what it shares through the prefix cache.
#pragma once

#include "scheduler/sequence.h"

namespace swimbird {

inline int pages_for(int tokens) { return ceil_div(tokens, kPageTokens); }

// The pages that a sequence lacks for its first `entries` KV entries.
inline int pages_short(const Sequence& sequence, int entries) {
  return std::max(pages_for(entries) - static_cast<int>(sequence.held.pages.size()), 0);
}

// Where a sequence's entry is in the pool.
inline int32_t kv_index(const Sequence& sequence, int entry) {
  return sequence.held.pages[entry / kPageTokens] * kPageTokens + entry % kPageTokens;
}

// Gives it pages for its first `entries`. The pool must have them.
void extend_pages(Sequence& sequence, int entries, PagePool& pool);

// Takes back the pages past its first `entries`, and forgets what was computed there.
void truncate_pages(Sequence& sequence, int entries, PagePool& pool);

// Skips the rows whose pages are in the cache.
void reuse_prefix(Sequence& sequence, PagePool& pool);

// Offers its full pages to other sequences.
void publish_prefix(Sequence& sequence, PagePool& pool);

}  // namespace swimbird
