// Decides what each step does: continuous batching, chunked prefill and prefix reuse. It knows no device.
//
// Steps run in the order that they are planned. So a page, slot or image row can be handed on in the step after its
// last use is planned, and a page can be shared as soon as its writing is.
#pragma once

#include "scheduler/encoder_queue.h"
#include "scheduler/roster.h"

namespace swimbird {

struct SchedulerLimits {
  int kv_pages;
  int max_sequences;  // at most max_rows
  int max_rows;
  int rows_beside_decode;   // the prefill chunk while any sequence is decoding
  int max_exported_tokens;  // in one step
};

struct SchedulerStats {
  int waiting = 0, running = 0, kv_pages_used = 0, kv_pages_cached = 0;
  int64_t preemptions = 0, images_encoded = 0, image_cache_hits = 0;
};

class Scheduler {
 public:
  Scheduler(SchedulerLimits limits, EncoderBudget encoder);

  void add(std::vector<SequencePtr> samples) { roster_.add(std::move(samples)); }
  void remove(const SequencePtr& sequence) { roster_.remove(sequence); }
  void pause(OpenRequest& request) { roster_.pause(request); }

  // A step takes three calls. This one seats sequences, and returns those that will decode.
  const std::vector<SequencePtr>& begin_step();

  // Those may now be given drafts. This takes the pages for one, if they are spare and the reply can be that long.
  bool make_room_for_draft(Sequence& sequence, int tokens);
  bool is_prefilling() const;

  // An empty plan means that every sequence waits for something outside the scheduler.
  Plan plan();

  // Once a plan's samples are launched, takes back the rows of an output that gave none.
  void roll_back(Sequence& sequence);

  SchedulerStats stats() const;

 private:
  void plan_decode(const SequencePtr& sequence, Plan& plan);
  void plan_images(const std::vector<SequencePtr>& prefilling, Plan& plan);
  void plan_exports(const Sequence& sequence, Plan& plan) const;
  void share_prefill_rows(std::vector<SequencePtr> prefilling, int rows, Plan& plan);
  int plan_prefill(const SequencePtr& sequence, int most_rows, Plan& plan);
  void close_run(const SequencePtr& sequence, int rows, int sampled, Plan& plan);

  const SchedulerLimits limits_;
  PagePool pool_;
  EncoderQueue encoder_;
  Roster roster_;
  std::vector<SequencePtr> decoding_;
};

}  // namespace swimbird
