// Decides which sequences hold slots and KV pages. It is fair between requests, however many samples each has.
//
// Slots are shared equally, and changing hands costs little, since a benched sequence keeps its pages. Taking pages
// costs their rows again, so requests wait their turn for those, oldest first, with two exceptions. A request that
// wants no more than an equal share of the pool may take it from those that hold more. And the oldest request may in
// the end take what it needs, which is why every request finishes.
#pragma once

#include <deque>

#include "scheduler/kv_pages.h"

namespace swimbird {

inline constexpr int kTurnSteps = 32;       // a request keeps its only slot at least this long
inline constexpr int kPatienceSteps = 256;  // the oldest request waits this long for pages before it takes them

class Roster {
 public:
  Roster(int slots, PagePool& pool);

  // Its prompt and longest reply must fit the pool.
  void add(std::vector<SequencePtr> samples);
  void remove(const SequencePtr& sequence);
  void pause(OpenRequest& request);

  // Begins a step: seats those whose turn it is, and gives each sequence that will decode the page for its row.
  void assign();

  // Notes that a sequence's entries from `first` on have just been planned.
  static void count_progress(Sequence& sequence, int first);

  static bool wants_decode_row(const Sequence& sequence);
  const std::vector<SequencePtr>& seated() const { return seated_; }  // longest first
  int unseated() const { return sequences_ - static_cast<int>(seated_.size()); }
  int spare_pages() const;  // neither held nor promised to a prefill
  int64_t evictions() const { return evictions_; }

 private:
  // One request's samples.
  struct Party {
    std::shared_ptr<OpenRequest> request;
    std::deque<SequencePtr> waiting;
    std::vector<SequencePtr> resident;  // they hold pages; in order of admission
    int slots = 0;
    int64_t queued_at = 0;     // the step since which it has had no slot
    bool is_new = true;        // it has never had one, nor settled into the queue
    bool is_favoured = false;  // it came as the census's favourite
  };

  // Who may be made to give up a slot.
  struct Openings {
    Sequence *paused = nullptr, *richest = nullptr, *idle = nullptr, *turn_over = nullptr;
    int richest_slots = 1;
  };

  // What is known of all the requests that are not paused.
  struct Census {
    int equal_share = 0;     // of the pool, in pages
    int favoured_share = 0;  // the same, had nobody to wait for a slot
    int paused_pages = 0;
    bool pool_in_use = false;
    const Party *oldest = nullptr, *first_in_line = nullptr;  // the second is the oldest that has no pages

    // A long queue makes an equal share too small for anything. So the smallest newcomer counts only those that can
    // run, unless it is one of a crowd of its like, which are best served in order.
    const Party* favourite = nullptr;

    int share_of(const Party& party) const {
      return party.is_favoured || &party == favourite ? favoured_share : equal_share;
    }
  };

  bool seat_one();
  Openings find_openings() const;
  Sequence* slot_to_take(const Party& party, const Openings& openings, const Census& census) const;
  bool admit(Party& party, const SequencePtr& sequence, const Census& census);
  int growth_beside(const Party& party) const;
  void grow(const SequencePtr& sequence);
  SequencePtr pages_to_take(const Party& taker, const Census& census, bool within_share, bool by_seniority) const;

  Census take_census() const;
  static const SequencePtr* next_to_seat(const Party& party);
  static bool may_try_for_pages(const Party& party, const Sequence& sequence, const Census& census);
  static int claim(const Party& party, const Sequence* joining = nullptr);
  static bool is_modest_newcomer(const Party& party, const Census& census);

  Party& party_of(const Sequence& sequence) { return parties_.at(sequence.request->id); }
  const Party& party_of(const Sequence& sequence) const { return parties_.at(sequence.request->id); }
  void seat(SequencePtr sequence);
  void unseat(Sequence& sequence);
  void bench(Sequence& sequence);
  void evict(SequencePtr sequence);
  void release(const SequencePtr& sequence);

  const int slots_;
  PagePool& pool_;
  std::map<uint64_t, Party> parties_;  // oldest first
  std::vector<SequencePtr> seated_;
  std::vector<int> free_slots_;
  int sequences_ = 0;
  int64_t step_ = 0, evictions_ = 0;
  bool newcomers_turn_ = true;
};

}  // namespace swimbird
