// Decides what each step does: continuous batching, chunked prefill, prefix reuse and preemption. It knows no device.
//
// Steps run in the order that they are planned. So a page, slot or image row can be handed on as soon as its last
// use is planned, and a page can be shared as soon as its writing is.
#pragma once

#include <deque>

#include "scheduler/encoder_queue.h"
#include "scheduler/page_pool.h"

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

  // Its prompt and longest reply must fit the pool.
  void add(SequencePtr sequence) { waiting_.push_back(std::move(sequence)); }
  void remove(const SequencePtr& sequence);

  Plan plan();
  SchedulerStats stats() const;

 private:
  void plan_decode(Plan& plan);
  void admit();
  void plan_prefill(const SequencePtr& sequence, int most_rows, Plan& plan);
  int obtain_images(const SequencePtr& sequence, int end, std::map<int, const EncodedImage*>& images, Plan& plan);
  bool plan_export(const SequencePtr& sequence, Plan& plan) const;
  void add_row(Sequence& sequence, Source source, int32_t index, Plan& plan);
  void add_run(const SequencePtr& sequence, int rows, bool samples, Plan& plan);

  void reuse_prefix(Sequence& sequence);
  void publish_prefix(Sequence& sequence);
  int unpromised_pages() const;
  void preempt_youngest();
  void evict(Sequence& sequence);

  const SchedulerLimits limits_;
  PagePool pool_;
  EncoderQueue encoder_;
  std::deque<SequencePtr> waiting_;
  std::vector<SequencePtr> running_;  // oldest first
  std::vector<int> free_slots_;
  int64_t preemptions_ = 0;
};

}  // namespace swimbird
