// Shares the encoder between sequences, a bounded amount of work in each step.
//
// Images are classed by size, and each class has a lane in which one image at a time is encoded. So a small image
// never waits out a large one. Whenever there is a choice, the image that has waited longest and the one that is
// nearest its end take turns, so neither kind starves.
#pragma once

#include <functional>

#include "scheduler/plan.h"

namespace swimbird {

inline constexpr int kLeastEncoderChunk = 256;

struct EncoderBudget {
  int stages;
  std::function<double(int stage, int patches)> patch_flops;
  double step_flops;
  int chunk_patches;             // the most in one chunk; a multiple of kLeastEncoderChunk
  std::vector<int> lane_tokens;  // the largest image of each lane, largest first
  int pool_pages;                // enough for the largest image of every lane at once
};

class EncoderQueue {
 public:
  explicit EncoderQueue(EncoderBudget budget);

  // Makes each sequence hold the images that its next `rows_ahead` rows need, and at least its next one, as far as
  // the step's budget goes. Those that are `ready` are there by the time the decoder runs in this step.
  void plan(const std::vector<SequencePtr>& prefilling, int rows_ahead, Plan& plan);

  int64_t images_encoded() const { return images_encoded_; }
  int64_t cache_hits() const { return cache_hits_; }

 private:
  struct Lane {
    PooledImagePtr image;  // null when the lane is free
    int stage = 0, next_patch = 0;
    int64_t began = 0;  // orders the lanes' images by age
    bool oldests_turn = false;
  };

  // A sequence's next image, which is neither cached nor on its way.
  struct Want {
    Sequence* sequence;
    int image;
  };

  std::optional<Want> find_want(Sequence& sequence, int rows_ahead);
  void begin_images(const std::vector<SequencePtr>& prefilling, int rows_ahead, Plan& plan);
  bool begin(int lane, Want want, Plan& plan);
  bool encode_until_one_is_ready(Plan& plan);
  int lane_for(int tokens) const;

  const EncoderBudget budget_;
  ImageCache cache_;
  std::vector<Lane> lanes_;
  double flops_left_ = 0;
  double owed_to_oldest_ = 0;  // the work by which smaller images have passed it
  int64_t images_begun_ = 0, images_encoded_ = 0, cache_hits_ = 0;
};

}  // namespace swimbird
