#include "engine/slot_table.h"

#include <algorithm>
#include <utility>

namespace swimbird {

SlotTable::SlotTable(const ModelSpec& spec, int slots, int rows, Backend& backend, MemoryPlan& memory)
    : vocabulary_(spec.vocabulary), width_(spec.config.decoder.width), backend_(backend) {
  const size_t count = slots;
  memory.add(slots_, count);
  memory.add(feedback_, count * width_);
  memory.add(bias_, count * vocabulary_.size);
  memory.add(history_, count * vocabulary_.size);
  memory.add(masks_, count * mask_words(vocabulary_.size));
  memory.add(sampled_, rows);
}

void SlotTable::fill(Sequence& sequence) {
  const SlotContents contents = std::exchange(sequence.held.slot_contents, SlotContents::kCurrent);
  if (contents == SlotContents::kCurrent) return;
  const size_t slot = sequence.held.slot, size = vocabulary_.size;
  backend_.upload(slots_ + slot, &sequence.state, sizeof(Slot));
  if (contents == SlotContents::kAnothers) sequence.held.mask_is_sent = !sequence.mask;
  if (feeds_back(sequence.state)) {
    backend_.upload(feedback_ + slot * width_, sequence.latents.rbegin()->second.data(), width_ * sizeof(float));
  }
  if (contents == SlotContents::kAnothers && sequence.state.params.has_bias) {
    std::vector<float> bias(size);
    for (const auto& [token, value] : sequence.request->logit_bias) bias[token] = value;
    backend_.upload(bias_ + slot * size, bias.data(), size * sizeof(float));
  }
  if (has_penalties(sequence.state.params)) {
    std::vector<uint16_t> history(size);
    for (const int32_t token : sequence.request->prompt) history[token] = kInPrompt;
    for (const int32_t token : sequence.reply) count_generated(history[token]);
    backend_.upload(history_ + slot * size, history.data(), size * sizeof(uint16_t));
  }
}

// The rest of the host's copy of the slot may be a step behind.
void SlotTable::send_mask(Sequence& sequence) {
  if (std::exchange(sequence.held.mask_is_sent, true)) return;
  const size_t slot = sequence.held.slot, words = mask_words(vocabulary_.size);
  backend_.upload(&slots_[slot].masking, &sequence.state.masking, sizeof(Masking));
  if (sequence.mask) backend_.upload(masks_ + slot * words, sequence.mask->data(), words * sizeof(uint32_t));
}

Slot SlotTable::suppose_draft(Sequence& sequence, int tokens) {
  if (sequence.held.slot_contents == SlotContents::kAnothers) fill(sequence);
  send_mask(sequence);
  Slot slot = sequence.state;
  slot.params.top_logprobs = std::min(slot.params.temperature > 0 ? kMaxTopLogprobs : 2, vocabulary_.size);
  for (int i = 0; i < tokens; ++i) advance(slot, sequence.draft[i], vocabulary_, nullptr);
  if (!sequence.is_permitted(tokens)) slot.masking = Masking::kOff;
  backend_.upload(slots_ + sequence.held.slot, &slot, sizeof slot);
  sequence.held.slot_contents = SlotContents::kSupposed;
  return slot;
}

void SlotTable::sample(const float* logits, const float* hidden, const int32_t* slot_indices, int count) {
  backend_.run(Sample{logits, hidden, slot_indices, count, width_, vocabulary_, slots_, history_, bias_, feedback_,
                      sampled_, masks_});
}

}  // namespace swimbird
