#include "scheduler/scheduler.h"

#include <algorithm>
#include <utility>

namespace swimbird {
namespace {

// The pages that the rest of its prefill will take.
int promised_pages(const Sequence& sequence) {
  const Sequence::Residency& held = sequence.residency;
  return held.decoding ? 0 : ceil_div(sequence.length(), kPageTokens) - static_cast<int>(held.pages.size());
}

bool needs_page(const Sequence& sequence) {
  return sequence.residency.computed == static_cast<int>(sequence.residency.pages.size()) * kPageTokens;
}

}  // namespace

Scheduler::Scheduler(SchedulerLimits limits, EncoderBudget encoder)
    : limits_(limits), pool_(limits.kv_pages), encoder_(std::move(encoder)) {
  for (int slot = limits.max_sequences - 1; slot >= 0; --slot) free_slots_.push_back(slot);
}

void Scheduler::remove(const SequencePtr& sequence) {
  if (std::erase(running_, sequence) == 0) std::erase(waiting_, sequence);
  evict(*sequence);
}

SchedulerStats Scheduler::stats() const {
  return {static_cast<int>(waiting_.size()),
          static_cast<int>(running_.size()),
          pool_.used(),
          pool_.idle(),
          preemptions_,
          encoder_.images_encoded(),
          encoder_.cache_hits()};
}

Plan Scheduler::plan() {
  Plan plan;
  plan_decode(plan);
  admit();
  encoder_.begin_step();
  const int most_rows = std::min(
      limits_.max_rows, plan.decode_rows > 0 ? plan.decode_rows + limits_.rows_beside_decode : limits_.max_rows);
  for (const SequencePtr& sequence : running_) {
    const int rows_left = most_rows - static_cast<int>(plan.rows.size());
    if (!sequence->residency.decoding && rows_left > 0) plan_prefill(sequence, rows_left, plan);
  }
  return plan;
}

// Text and latent steps both take one row and one KV entry, so a step is planned before the last one is read.
void Scheduler::plan_decode(Plan& plan) {
  for (size_t i = 0; i < running_.size(); ++i) {
    const SequencePtr sequence = running_[i];
    if (!sequence->residency.decoding) continue;
    if (sequence->state.generated + sequence->unread_samples == sequence->request.max_tokens) continue;
    while (i < running_.size() && needs_page(*sequence) && unpromised_pages() <= 0) preempt_youngest();
    if (i == running_.size()) break;
    add_row(*sequence, Source::kSlot, sequence->residency.slot, plan);
    add_run(sequence, 1, true, plan);
  }
  plan.decode_rows = static_cast<int>(plan.rows.size());
}

// A sequence starts only when its whole prefill fits, so prefills never wait on each other's pages.
void Scheduler::admit() {
  while (!waiting_.empty() && !free_slots_.empty() && waiting_.front()->unread_samples == 0) {
    Sequence& sequence = *waiting_.front();
    sequence.cached_tokens = 0;
    reuse_prefix(sequence);
    if (promised_pages(sequence) > unpromised_pages()) return evict(sequence);
    sequence.residency.slot = free_slots_.back();
    free_slots_.pop_back();
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

void Scheduler::plan_prefill(const SequencePtr& sequence, int most_rows, Plan& plan) {
  reuse_prefix(*sequence);  // again, because an older sequence may just have planned the same prompt
  const int first = sequence->residency.computed;
  std::map<int, const EncodedImage*> images;
  const int end = obtain_images(sequence, std::min(first + most_rows, sequence->length()), images, plan);
  if (end == first) return;

  for (int index = first; index < end; ++index) {
    if (const int image = sequence->image_at(index); image != kNone) {
      add_row(*sequence, Source::kImage, images.at(image)->pool_row(index - sequence->request.images[image].offset),
              plan);
    } else if (const auto latent = sequence->latents.find(index); latent != sequence->latents.end()) {
      add_row(*sequence, Source::kReplay, static_cast<int32_t>(plan.replayed.size()), plan);
      plan.replayed.push_back(latent->second.data());
    } else {
      add_row(*sequence, Source::kToken, sequence->tokens[index], plan);
    }
  }
  sequence->residency.decoding = end == sequence->length();
  if (sequence->residency.decoding) plan.started.push_back(sequence);
  add_run(sequence, end - first, sequence->residency.decoding, plan);
}

// Gets the images that a chunk up to `end` needs, and returns how far it can go with those that are ready.
int Scheduler::obtain_images(const SequencePtr& sequence, int end, std::map<int, const EncodedImage*>& images,
                             Plan& plan) {
  Sequence::Residency& held = sequence->residency;
  for (; held.next_image < std::ssize(sequence->request.images); ++held.next_image, held.image = nullptr) {
    const PromptImage& image = sequence->request.images[held.next_image];
    const int first_token = std::clamp(held.computed - image.offset, 0, sequence->exported_tokens[held.next_image]);
    if (first_token >= image.tokens()) continue;  // the prefix cache has all of it
    if (!encoder_.obtain(*sequence, first_token, plan)) return std::clamp(image.offset, held.computed, end);
    if (image.offset < end) plan.images.push_back(held.image);
    images[held.next_image] = held.image.get();
    if (!plan_export(sequence, plan)) return std::clamp(image.end(), held.computed, end);
    if (image.end() > end) break;
  }
  return end;
}

// Exports as much of the held image as the step has room for. True once none is left.
bool Scheduler::plan_export(const SequencePtr& sequence, Plan& plan) const {
  const Sequence::Residency& held = sequence->residency;
  int room = limits_.max_exported_tokens;
  for (const ImageExport& earlier : plan.exports) room -= earlier.tokens;
  int& exported = sequence->exported_tokens[held.next_image];
  const int tokens = std::min(held.image->tokens - exported, room);
  if (tokens > 0) plan.exports.push_back({held.image, sequence, held.next_image, exported, tokens});
  exported += tokens;
  return exported == held.image->tokens;
}

void Scheduler::add_row(Sequence& sequence, Source source, int32_t index, Plan& plan) {
  Sequence::Residency& held = sequence.residency;
  if (needs_page(sequence)) held.pages.push_back(pool_.allocate());
  const auto [time, row, column] = sequence.position(held.computed);
  plan.rows.push_back(
      {source, index, {time, row, column}, held.pages.back() * kPageTokens + held.computed % kPageTokens});
  ++held.computed;
}

// Closes the run that the last `rows` rows make.
void Scheduler::add_run(const SequencePtr& sequence, int rows, bool samples, Plan& plan) {
  const Sequence::Residency& held = sequence->residency;
  const int end_row = static_cast<int>(plan.rows.size()), first_page = static_cast<int>(plan.page_table.size());
  plan.runs.push_back({end_row - rows, rows, held.computed, first_page});
  plan.page_table.insert(plan.page_table.end(), held.pages.begin(), held.pages.end());
  publish_prefix(*sequence);
  if (!samples) return;
  plan.output_runs.push_back({static_cast<int>(plan.sampled.size()), 1, held.computed, first_page});
  plan.output_rows.push_back(end_row - 1);
  plan.output_slots.push_back(held.slot);
  plan.sampled.push_back(sequence);
  ++sequence->unread_samples;
}

void Scheduler::reuse_prefix(Sequence& sequence) {
  Sequence::Residency& held = sequence.residency;
  // The last token is always computed, for its logits.
  const int reusable_pages = std::min(sequence.shareable_length(), sequence.length() - 1) / kPageTokens;
  while (held.chained_pages < reusable_pages) {
    const auto hit = pool_.acquire(held.chain, sequence.page_key(held.chained_pages));
    if (!hit) return;
    if (needs_page(sequence)) {
      held.pages.push_back(hit->page);
    } else {
      pool_.release(std::exchange(held.pages.back(), hit->page));  // a page that it had only begun
    }
    held.chain = hit->prefix;
    const int reused = ++held.chained_pages * kPageTokens - held.computed;
    held.computed += reused;
    sequence.cached_tokens += reused;
  }
}

void Scheduler::publish_prefix(Sequence& sequence) {
  Sequence::Residency& held = sequence.residency;
  const int full_pages = std::min(held.computed, sequence.shareable_length()) / kPageTokens;
  for (int& page = held.chained_pages; page < full_pages; ++page) {
    held.chain = pool_.publish(held.pages[page], held.chain, sequence.page_key(page));
  }
}

int Scheduler::unpromised_pages() const {
  int pages = pool_.available();
  for (const SequencePtr& sequence : running_) pages -= promised_pages(*sequence);
  return pages;
}

void Scheduler::preempt_youngest() {
  evict(*running_.back());
  waiting_.push_front(std::move(running_.back()));
  running_.pop_back();
  ++preemptions_;
}

void Scheduler::evict(Sequence& sequence) {
  Sequence::Residency& held = sequence.residency;
  // Last pages first, so that the cache forgets a prefix from its end.
  for (auto page = held.pages.rbegin(); page != held.pages.rend(); ++page) pool_.release(*page);
  if (held.slot != kNone) free_slots_.push_back(held.slot);
  held = {};
}

}  // namespace swimbird
