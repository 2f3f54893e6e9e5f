#include "scheduler/roster.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <tuple>
#include <utility>

namespace swimbird {
namespace {

// An evicted sequence comes back only if this part of the pool stays spare, or it would soon be evicted again.
constexpr int kPoolPerHeadroom = 16;

// Each new row earns a sequence the right to have this many computed again.
constexpr int kRedoneRowsPerNewRow = 4;

// A request that waits its turn for pages leaves the others room to grow for this many steps.
constexpr int kStepsOfGrowth = 160;

// The pages of its prompt that every sample of a request shares.
int shared_pages(const OpenRequest& request) { return (request.prompt_length() - 1) / kPageTokens; }

// What it takes to start a request, in pages.
int size_of(const OpenRequest& request) { return shared_pages(request) + static_cast<int>(request.seeds.size()); }

}  // namespace

Roster::Roster(int slots, PagePool& pool) : slots_(slots), pool_(pool) {
  for (int slot = slots - 1; slot >= 0; --slot) free_slots_.push_back(slot);
}

void Roster::add(std::vector<SequencePtr> samples) {
  const std::shared_ptr<OpenRequest>& request = samples.front()->request;
  parties_[request->id] = {request, {samples.begin(), samples.end()}, {}, 0, step_};
  sequences_ += static_cast<int>(samples.size());
}

void Roster::remove(const SequencePtr& sequence) {
  Party& party = party_of(*sequence);
  if (sequence->status == Status::kWaiting) std::erase(party.waiting, sequence);
  release(sequence);
  sequence->status = Status::kFinished;
  --sequences_;
  if (party.waiting.empty() && party.resident.empty()) parties_.erase(sequence->request->id);
}

// A prefill would go on holding images, which others may need the room of.
void Roster::pause(OpenRequest& request) {
  request.paused = true;
  for (const SequencePtr& sequence : std::vector(parties_.at(request.id).resident)) {
    if (sequence->status == Status::kPrefilling) evict(sequence);
  }
}

bool Roster::wants_decode_row(const Sequence& sequence) {
  return sequence.status == Status::kDecoding && sequence.steps_left() > 0 && !sequence.request->paused &&
         !sequence.request->behind;
}

int Roster::spare_pages() const {
  int pages = pool_.available();
  for (const SequencePtr& sequence : seated_) {
    if (sequence->status == Status::kPrefilling) pages -= pages_short(*sequence, sequence->length());
  }
  return pages;
}

void Roster::count_progress(Sequence& sequence, int first) {
  Sequence::Standing& standing = sequence.standing;
  const int end = sequence.held.computed, fresh = std::clamp(end - standing.most_computed, 0, end - first);
  standing.protected_rows = std::max(standing.protected_rows + (end - first - fresh) / kRedoneRowsPerNewRow - fresh, 0);
  standing.most_computed = std::max(standing.most_computed, end);
}

void Roster::assign() {
  ++step_;
  const auto grow_all = [&] {
    for (const SequencePtr& sequence : std::vector(seated_)) grow(sequence);
  };
  grow_all();
  if (unseated() == 0 || !seat_one()) return;
  while (unseated() > 0 && seat_one()) continue;
  grow_all();  // for those back from the bench
}

// Requests with the fewest slots go first. Among those with none, the smallest newcomer and the one that has waited
// longest take turns.
bool Roster::seat_one() {
  const Census census = take_census();
  const Openings openings = free_slots_.empty() ? find_openings() : Openings{};
  std::vector<std::tuple<int, int, int64_t, uint64_t>> line;
  for (auto& [id, party] : parties_) {
    // Shares grow as a queue drains, and those in it must not then all push in.
    if (party.is_new && step_ - party.queued_at > kTurnSteps && !is_modest_newcomer(party, census))
      party.is_new = false;
    if (free_slots_.empty() && !slot_to_take(party, openings, census)) continue;
    const SequencePtr* next = next_to_seat(party);
    if (!next || ((*next)->status == Status::kWaiting && !may_try_for_pages(party, **next, census))) continue;
    const bool goes_by_size = newcomers_turn_ && is_modest_newcomer(party, census);
    const int size = &party == census.favourite ? 0 : size_of(*party.request);
    line.emplace_back(party.slots, goes_by_size ? size : INT_MAX, party.queued_at, id);
  }
  for (std::ranges::make_heap(line, std::greater()); !line.empty(); line.pop_back()) {
    std::ranges::pop_heap(line, std::greater());
    Party& party = parties_.at(std::get<3>(line.back()));
    const SequencePtr sequence = *next_to_seat(party);
    Sequence* loser = slot_to_take(party, openings, census);
    const int64_t evictions = evictions_;
    if (sequence->status == Status::kWaiting && !admit(party, sequence, census)) {
      if (evictions_ != evictions) return false;  // the line is out of date
      continue;
    }
    if (free_slots_.empty()) bench(*loser);
    if (party.slots == 0) newcomers_turn_ = std::get<1>(line.back()) == INT_MAX;
    if (&party == census.favourite) party.is_favoured = true;
    seat(sequence);
    return true;
  }
  return false;
}

const SequencePtr* Roster::next_to_seat(const Party& party) {
  if (party.request->paused || party.request->behind) return nullptr;
  for (const SequencePtr& sequence : party.resident) {
    if (sequence->status == Status::kBenched && sequence->unread_samples == 0 && sequence->is_permitted()) {
      return &sequence;
    }
    // The others wait for the shared pages, which they then need no room for.
    if (sequence->held.computed < shared_pages(*party.request) * kPageTokens) return nullptr;
  }
  const auto next = std::ranges::find_if(party.waiting, [](const SequencePtr& sequence) {
    return sequence->unread_samples == 0 && sequence->is_permitted();
  });
  return next == party.waiting.end() ? nullptr : &*next;
}

Roster::Openings Roster::find_openings() const {
  Openings found;
  for (const SequencePtr& sequence : seated_) {
    const OpenRequest& request = *sequence->request;
    if (request.paused) found.paused = sequence.get();
    if (const int slots = party_of(*sequence).slots; slots > 1 && slots >= found.richest_slots) {
      found.richest_slots = slots;
      found.richest = sequence.get();
    }
    if (sequence->status == Status::kPrefilling) continue;
    if (request.behind || sequence->status == Status::kAwaitingPermit) found.idle = sequence.get();
    if (!found.turn_over && step_ - sequence->standing.seated_at >= kTurnSteps) found.turn_over = sequence.get();
  }
  return found;
}

// Taking turns puts more requests in the pool at once, so a large one waits for a slot to come free.
Sequence* Roster::slot_to_take(const Party& party, const Openings& openings, const Census& census) const {
  if (openings.paused) return openings.paused;
  if (openings.richest && openings.richest_slots >= party.slots + 2) return openings.richest;
  if (party.slots > 0) return nullptr;
  if (openings.idle) return openings.idle;
  return !party.resident.empty() || is_modest_newcomer(party, census) ? openings.turn_over : nullptr;
}

bool Roster::may_try_for_pages(const Party& party, const Sequence& sequence, const Census& census) {
  const bool is_in_line = census.first_in_line && census.first_in_line->request->id < party.request->id;
  return !is_in_line || claim(party, &sequence) <= census.share_of(party);
}

// A sequence starts only when its whole prefill fits, so prefills never wait on each other's pages.
bool Roster::admit(Party& party, const SequencePtr& sequence, const Census& census) {
  const bool overdue = &party == census.oldest && party.resident.empty() && step_ - party.queued_at >= kPatienceSteps;
  const bool returns = sequence->standing.was_evicted;
  const bool entitled =
      !returns && (party.is_new || !party.resident.empty()) && claim(party, sequence.get()) <= census.share_of(party);
  int headroom = returns && census.pool_in_use ? pool_.size() / kPoolPerHeadroom : 0;
  headroom = overdue || entitled ? 0 : std::max(headroom, growth_beside(party));
  sequence->cached_tokens = 0;
  reuse_prefix(*sequence, pool_);
  const auto lacking = [&] { return pages_short(*sequence, sequence->length()) + headroom - spare_pages(); };
  if (overdue || entitled || lacking() <= census.paused_pages) {
    while (lacking() > 0) {
      const SequencePtr loser = pages_to_take(party, census, entitled, overdue);
      if (!loser) break;
      evict(loser);
    }
  }
  if (lacking() > 0) {
    release(sequence);
    return false;
  }
  std::erase(party.waiting, sequence);
  party.resident.push_back(sequence);
  if (returns) sequence->standing.protected_rows = kTurnSteps;
  if (!party.request->admitted_at) party.request->admitted_at = Clock::now();
  return true;
}

int Roster::growth_beside(const Party& party) const {
  int tokens = 0;
  for (const SequencePtr& sequence : seated_) {
    if (sequence->request != party.request && !sequence->request->paused)
      tokens += std::min(sequence->steps_left(), kStepsOfGrowth);
  }
  return tokens / kPageTokens;
}

// With nobody else to take from, a request gives up its own last sample, which may be this one.
void Roster::grow(const SequencePtr& sequence) {
  while (wants_decode_row(*sequence) && pages_short(*sequence, sequence->held.computed + 1) > 0) {
    if (spare_pages() > 0) return extend_pages(*sequence, sequence->held.computed + 1, pool_);
    const Party& party = party_of(*sequence);
    const Census census = take_census();
    const SequencePtr loser =
        pages_to_take(party, census, claim(party) < census.share_of(party), party.resident.size() == 1);
    evict(loser ? loser : party.resident.back());
  }
}

// The last sequence of the youngest request among those that have the least right to their pages.
SequencePtr Roster::pages_to_take(const Party& taker, const Census& census, bool within_share,
                                  bool by_seniority) const {
  enum Right { kPaused, kExtraSample, kOverShare, kYounger, kSafe };
  const bool for_extra_sample = taker.resident.size() > (by_seniority ? 1 : 0);
  const auto right_of = [&](const Party& party) {
    if (&party == &taker || party.resident.empty()) return kSafe;
    if (party.request->paused) return kPaused;
    const bool yields = by_seniority && party.request->id > taker.request->id;
    if ((yields || within_share) && claim(party) > census.share_of(party)) {
      if (party.resident.size() > 1) return kExtraSample;
      if (yields || (!for_extra_sample && party.resident[0]->standing.protected_rows == 0)) return kOverShare;
    }
    return yields && &taker == census.oldest ? kYounger : kSafe;
  };
  SequencePtr loser;
  Right least = kSafe;
  for (const Party& party : parties_ | std::views::values | std::views::reverse) {
    if (const Right right = right_of(party); right < least)
      std::tie(least, loser) = std::pair(right, party.resident.back());
  }
  return loser;
}

Roster::Census Roster::take_census() const {
  Census census;
  int active = 0;
  std::array<int, 33> alike{};  // requests, by the bits of their size
  const auto kind_of = [](const Party& party) { return std::bit_width<unsigned>(size_of(*party.request)); };
  for (const Party& party : parties_ | std::views::values) {
    if (party.request->paused) {
      census.paused_pages += claim(party);
      continue;
    }
    if (active++ == 0) census.oldest = &party;
    ++alike[kind_of(party)];
    if (!party.resident.empty()) {
      census.pool_in_use = true;
    } else if (!census.first_in_line && next_to_seat(party)) {
      census.first_in_line = &party;
    }
  }
  census.equal_share = pool_.size() / std::max(active, 1);
  census.favoured_share = std::max(census.equal_share, pool_.size() / slots_);
  // It grows with the queue, or a trickle of small requests that once fell behind would stay a crowd for good.
  const int crowd = std::max({slots_ / 4, 4, active / 8});
  for (const Party& party : parties_ | std::views::values) {
    if (!party.is_new || party.request->paused || alike[kind_of(party)] > crowd) continue;
    if (!census.favourite || size_of(*party.request) < size_of(*census.favourite->request)) census.favourite = &party;
  }
  return census;
}

// The pages that a request holds or is promised, as if it shared none with other requests.
int Roster::claim(const Party& party, const Sequence* joining) {
  if (party.resident.empty() && !joining) return 0;
  const int shared = shared_pages(*party.request);
  int pages = joining ? pages_for(joining->length()) : shared;
  for (const SequencePtr& sequence : party.resident) pages += pages_for(sequence->length()) - shared;
  return pages;
}

bool Roster::is_modest_newcomer(const Party& party, const Census& census) {
  return party.is_new && pages_for(party.request->prompt_length()) <= census.share_of(party);
}

void Roster::seat(SequencePtr sequence) {
  Party& party = party_of(*sequence);
  ++party.slots;
  party.is_new = false;
  sequence->status = sequence->status == Status::kBenched ? Status::kDecoding : Status::kPrefilling;
  sequence->held.slot = free_slots_.back();
  sequence->held.slot_contents = SlotContents::kAnothers;
  sequence->standing.seated_at = step_;
  free_slots_.pop_back();
  seated_.push_back(std::move(sequence));
}

void Roster::unseat(Sequence& sequence) {
  if (!sequence.is_seated()) return;
  Party& party = party_of(sequence);
  if (--party.slots == 0) party.queued_at = step_;
  free_slots_.push_back(std::exchange(sequence.held.slot, kNone));
  std::erase_if(seated_, [&](const SequencePtr& other) { return other.get() == &sequence; });
}

void Roster::bench(Sequence& sequence) {
  if (sequence.status == Status::kPrefilling) return evict(sequence.shared_from_this());
  unseat(sequence);
  sequence.status = Status::kBenched;
}

void Roster::evict(SequencePtr sequence) {
  release(sequence);
  sequence->status = Status::kWaiting;
  if (sequence->standing.most_computed > 0) sequence->standing.was_evicted = true;
  party_of(*sequence).waiting.push_front(sequence);
  ++evictions_;
}

void Roster::release(const SequencePtr& sequence) {
  unseat(*sequence);
  publish_prefix(*sequence, pool_);
  truncate_pages(*sequence, 0, pool_);
  sequence->held = {};
  std::erase(party_of(*sequence).resident, sequence);
}

}  // namespace swimbird
