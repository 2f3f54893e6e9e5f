#include "scheduler/scheduler.h"

#include <algorithm>
#include <utility>

namespace swimbird {
namespace {

bool is_in_prefill(const SequencePtr& sequence) { return sequence->status == Status::kPrefilling; }

// The rows that its prefill could take now. They stop at an image that is not ready, and at the end of one that is
// not yet all exported, so that no span can end before the host has the embeddings for its maps.
int ready_rows(const Sequence& sequence) {
  const OpenRequest& request = *sequence.request;
  const Sequence::Holdings& held = sequence.held;
  for (int index = 0; index < std::ssize(request.images); ++index) {
    const PromptImage& image = request.images[index];
    const auto hold = held.images.find(index);
    const bool is_ready = hold != held.images.end() && hold->second->ready;
    if (image.end() > held.computed && !is_ready) return std::max(image.offset - held.computed, 0);
    if (request.exported_tokens[index] < image.tokens()) return std::max(image.end() - held.computed, 0);
  }
  return sequence.length() - held.computed;
}

// A few rows cost a whole read of the weights, so the words before a picture wait for it, unless a step runs anyway.
bool can_wait_for_encoder(const std::vector<SequencePtr>& prefilling, const Plan& plan) {
  constexpr int kFewRows = 32;
  int rows = 0;
  for (const SequencePtr& sequence : prefilling) {
    const int ready = ready_rows(*sequence);
    if (sequence->held.computed + ready == sequence->length()) return false;
    rows += ready;
  }
  return rows < kFewRows && plan.rows.empty() && !plan.encoder_chunks.empty();
}

}  // namespace

Scheduler::Scheduler(SchedulerLimits limits, EncoderBudget encoder)
    : limits_(limits), pool_(limits.kv_pages), encoder_(std::move(encoder)), roster_(limits.max_sequences, pool_) {}

SchedulerStats Scheduler::stats() const {
  return {.waiting = roster_.unseated(),
          .running = static_cast<int>(roster_.seated().size()),
          .kv_pages_used = pool_.used(),
          .kv_pages_cached = pool_.idle(),
          .preemptions = roster_.evictions(),
          .images_encoded = encoder_.images_encoded(),
          .image_cache_hits = encoder_.cache_hits()};
}

const std::vector<SequencePtr>& Scheduler::begin_step() {
  roster_.assign();
  for (const SequencePtr& sequence : roster_.seated()) {
    if (Roster::wants_decode_row(*sequence)) decoding_.push_back(sequence);
  }
  return decoding_;
}

bool Scheduler::is_prefilling() const { return std::ranges::any_of(roster_.seated(), is_in_prefill); }

// A draft is never worth evicting anybody for.
bool Scheduler::make_room_for_draft(Sequence& sequence, int tokens) {
  const int entries = sequence.held.computed + 1 + tokens, pages = pages_short(sequence, entries);
  if (tokens >= sequence.steps_left() || (pages > 0 && pages > roster_.spare_pages())) return false;
  extend_pages(sequence, entries, pool_);
  return true;
}

Plan Scheduler::plan() {
  Plan plan;
  // Runs of one row go first, where a GPU has a kernel for them.
  std::ranges::stable_partition(decoding_, [](const SequencePtr& sequence) { return sequence->draft.empty(); });
  for (const SequencePtr& sequence : decoding_) plan_decode(sequence, plan);
  plan.decode_runs = static_cast<int>(std::exchange(decoding_, {}).size());
  plan.decode_rows = static_cast<int>(plan.rows.size());

  std::vector<SequencePtr> prefilling;
  std::ranges::copy_if(roster_.seated(), std::back_inserter(prefilling), is_in_prefill);
  plan_images(prefilling, plan);
  if (can_wait_for_encoder(prefilling, plan)) return plan;
  const int rows = limits_.max_rows - plan.decode_rows;
  share_prefill_rows(std::move(prefilling), plan.decode_rows > 0 ? std::min(rows, limits_.rows_beside_decode) : rows,
                     plan);
  return plan;
}

// Text and latent steps both take one row and one KV entry, so a step is planned before the last one is read.
void Scheduler::plan_decode(const SequencePtr& sequence, Plan& plan) {
  int entry = sequence->held.computed;
  plan.add_row(*sequence, entry++, Source::kSlot, sequence->held.slot);
  for (const int32_t token : sequence->draft) plan.add_row(*sequence, entry++, Source::kToken, token);
  const int rows = entry - sequence->held.computed;
  close_run(sequence, rows, rows, plan);
}

void Scheduler::plan_images(const std::vector<SequencePtr>& prefilling, Plan& plan) {
  for (const SequencePtr& sequence : prefilling) reuse_prefix(*sequence, pool_);
  encoder_.plan(prefilling, limits_.max_rows, plan);
  for (const SequencePtr& sequence : prefilling) {
    plan_exports(*sequence, plan);
    const auto was_encoded_now = [&](const auto& hold) {
      return hold.second->ready && std::ranges::count(plan.encoder_chunks, hold.second.get(), &EncoderChunk::image) > 0;
    };
    if (std::ranges::any_of(sequence->held.images, was_encoded_now)) plan.encoded_for.push_back(sequence->request);
  }
}

// Each sequence may take half of what the step has left, so a large image does not hold up a small one.
void Scheduler::plan_exports(const Sequence& sequence, Plan& plan) const {
  if (!sequence.request->return_latent_maps) return;
  int room = limits_.max_exported_tokens;
  for (const ImageExport& earlier : plan.exports) room -= earlier.tokens;
  room = ceil_div(room, 2);
  for (const auto& [index, image] : sequence.held.images) {
    int& exported = sequence.request->exported_tokens[index];
    const int tokens = image->ready ? std::min(image->tokens - exported, room) : 0;
    if (tokens > 0) plan.exports.push_back({image.get(), sequence.request, index, exported, tokens});
    exported += tokens;
    room -= tokens;
  }
}

// Half of the rows are kept for the sequence that has waited longest. The rest go first to requests that have yet to
// begin a reply, and among those to the shortest.
void Scheduler::share_prefill_rows(std::vector<SequencePtr> prefilling, int rows, Plan& plan) {
  std::erase_if(prefilling, [](const SequencePtr& sequence) { return ready_rows(*sequence) == 0; });
  if (prefilling.empty()) return;
  const SequencePtr oldest = prefilling.front();
  int kept = std::min(ceil_div(rows, 2), ready_rows(*oldest));
  std::ranges::stable_sort(prefilling, {}, [](const SequencePtr& sequence) {
    return std::pair(sequence->request->has_sampled, sequence->length() - sequence->held.computed);
  });
  for (const SequencePtr& sequence : prefilling) {
    if (sequence == oldest) kept = 0;
    if (rows > kept) rows -= plan_prefill(sequence, rows - kept, plan);
  }
}

// Returns the rows that it took.
int Scheduler::plan_prefill(const SequencePtr& sequence, int most_rows, Plan& plan) {
  reuse_prefix(*sequence, pool_);  // again, because another sequence may just have planned the same prompt
  const OpenRequest& request = *sequence->request;
  const int rows = std::min(most_rows, ready_rows(*sequence));
  if (rows == 0) return 0;
  const int first = sequence->held.computed, end = first + rows;
  extend_pages(*sequence, end, pool_);
  for (int entry = first; entry < end; ++entry) {
    if (const int image = request.image_at(entry); image != kNone) {
      const int32_t row = sequence->held.images.at(image)->pool_row(entry - request.images[image].offset);
      plan.add_row(*sequence, entry, Source::kImage, row);
    } else if (const auto latent = sequence->latents.find(entry); latent != sequence->latents.end()) {
      plan.add_row(*sequence, entry, Source::kReplay, static_cast<int32_t>(plan.replayed.size()));
      plan.replayed.push_back(latent->second.data());
    } else {
      plan.add_row(*sequence, entry, Source::kToken, sequence->token(entry));
    }
  }
  const bool is_done = end == sequence->length();
  if (is_done) {
    sequence->status = Status::kDecoding;
    sequence->held.images.clear();
  }
  close_run(sequence, rows, is_done ? 1 : 0, plan);
  return rows;
}

void Scheduler::close_run(const SequencePtr& sequence, int rows, int sampled, Plan& plan) {
  const int first = std::exchange(sequence->held.computed, sequence->held.computed + rows);
  plan.add_run(sequence, rows, sequence->held.computed, sampled);
  publish_prefix(*sequence, pool_);
  Roster::count_progress(*sequence, first);
}

void Scheduler::roll_back(Sequence& sequence) {
  const int rows = 1 + static_cast<int>(std::exchange(sequence.draft, {}).size());
  if (sequence.status != Status::kDecoding) return;
  const int entries = sequence.length() + sequence.unread_samples - 1;  // all but that of its newest token
  if (entries == sequence.held.computed - rows && !sequence.is_permitted()) sequence.status = Status::kAwaitingPermit;
  truncate_pages(sequence, entries, pool_);
}

}  // namespace swimbird
