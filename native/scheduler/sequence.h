#pragma once

#include <map>

#include "scheduler/image_cache.h"
#include "scheduler/open_request.h"
#include "scheduler/page_pool.h"

namespace swimbird {

enum class Status {
  kWaiting,         // holds nothing
  kPrefilling,      // has a slot, and is promised pages for all its tokens
  kDecoding,        // takes a row in every step
  kAwaitingPermit,  // its permit came too late for its last row, and it takes no other until the permit is here
  kBenched,         // gave up its slot and kept its pages
  kFinished,
};

// What the device has in a sequence's slot. Drafting leaves it ahead of the sequence.
enum class SlotContents { kAnothers, kCurrent, kSupposed };

// One sample of a request, and what it has generated. That is all it needs to resume, so eviction just drops `held`.
class Sequence : public std::enable_shared_from_this<Sequence> {
 public:
  Sequence(std::shared_ptr<OpenRequest> request, int sample, const Vocabulary& vocabulary);

  int length() const { return request->prompt_length() + static_cast<int>(reply.size()); }

  // Past its length come the tokens of its draft.
  int32_t token(int index) const {
    if (index < request->prompt_length()) return request->prompt[index];
    return index < length() ? reply[index - request->prompt_length()] : draft[index - length()];
  }

  // The leading KV entries that token ids determine for good. They end at the first vector that was fed back, and
  // before the last token, whose row may yet be drafted or run again.
  int shareable_length() const { return latents.empty() ? length() - 1 : latents.begin()->first; }

  // All that decides a page's contents, besides the pages before it.
  std::string page_key(int page) const;

  int steps_launched() const { return state.generated + unread_samples; }
  int steps_left() const { return request->max_tokens - steps_launched(); }
  bool is_permitted(int ahead = 0) const { return steps_launched() + ahead < permitted_steps_; }
  bool is_seated() const { return held.slot != kNone; }

  void grant(const Permit& permit, const Vocabulary& vocabulary);
  void record(int32_t token, const float* hidden, int width, const Vocabulary& vocabulary);

  const std::shared_ptr<OpenRequest> request;
  const int sample;
  Status status = Status::kWaiting;
  std::vector<int32_t> reply;
  std::map<int, std::vector<float>> latents;  // fed-back vectors, by token index
  Slot state;                                 // the slot as of the last recorded token
  int unread_samples = 0;                     // launched, but not yet recorded
  int cached_tokens = 0;
  std::shared_ptr<const Mask> mask;
  std::vector<int32_t> expected;  // the next tokens, as far as its permit foretells them
  std::vector<int32_t> draft;     // guesses at the next tokens, for the coming step to check

  struct Holdings {
    int slot = kNone;
    SlotContents slot_contents = SlotContents::kAnothers;
    bool mask_is_sent = false;
    std::vector<int32_t> pages;
    int computed = 0;       // KV entries, including those of launched steps
    int chained_pages = 0;  // leading pages whose contents the prefix cache knows
    PrefixId chain = kEmptyPrefix;
    std::map<int, ImageHold> images;  // those that its prefill comes to next, by their place in the request
  } held;

  // What the roster remembers of it.
  struct Standing {
    int64_t seated_at = 0;   // in steps
    int most_computed = 0;   // before any eviction
    int protected_rows = 0;  // new rows that it may compute before a newcomer can evict it again
    bool was_evicted = false;
  } standing;

 private:
  int64_t permitted_steps_ = 0;
};

using SequencePtr = std::shared_ptr<Sequence>;

std::vector<SequencePtr> open_samples(Request request, const Vocabulary& vocabulary);

}  // namespace swimbird
