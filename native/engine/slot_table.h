// The device's record of each decoding sequence. Once a slot is filled, its steps need only masks from the host.
#pragma once

#include "engine/model_spec.h"
#include "model/memory_plan.h"
#include "scheduler/sequence.h"

namespace swimbird {

class SlotTable {
 public:
  SlotTable(const ModelSpec& spec, int slots, int rows, Backend& backend, MemoryPlan& memory);

  // Each uploads only what the device lacks. Masks come after the forward pass is launched, and may come late.
  void fill(Sequence& sequence);
  void send_mask(Sequence& sequence);

  // Moves the slot past the first tokens of the sequence's draft, and returns it, to sample a guess with the noise that
  // the real sample will have. The next fill() moves it back.
  Slot suppose_draft(Sequence& sequence, int tokens);

  void sample(const float* logits, const float* hidden, const int32_t* slot_indices, int count);

  const Slot* slots() const { return slots_; }
  const float* feedback() const { return feedback_; }
  const Sampled* sampled() const { return sampled_; }

 private:
  const Vocabulary vocabulary_;
  const int width_;
  Backend& backend_;
  Slot* slots_;
  float *feedback_, *bias_;
  uint16_t* history_;
  uint32_t* masks_;
  Sampled* sampled_;
};

}  // namespace swimbird
