#include "scheduler/encoder_queue.h"

#include <algorithm>

namespace swimbird {

EncoderQueue::EncoderQueue(EncoderBudget budget)
    : budget_(std::move(budget)), cache_(budget_.pool_pages), lanes_(budget_.lane_tokens.size()) {}

void EncoderQueue::plan(const std::vector<SequencePtr>& prefilling, int rows_ahead, Plan& plan) {
  for (Lane& lane : lanes_) {
    if (!lane.image || lane.image->holders > 0) continue;
    cache_.erase(*lane.image);  // nobody waits for it any more
    lane.image = nullptr;
  }
  flops_left_ = budget_.step_flops;
  do {
    begin_images(prefilling, rows_ahead, plan);
  } while (encode_until_one_is_ready(plan));
}

// Takes hold of the cached images on the way to it.
std::optional<EncoderQueue::Want> EncoderQueue::find_want(Sequence& sequence, int rows_ahead) {
  const OpenRequest& request = *sequence.request;
  Sequence::Holdings& held = sequence.held;
  bool holds_one = false;
  for (int index = 0; index < std::ssize(request.images); ++index) {
    const PromptImage& image = request.images[index];
    const int first_token = std::clamp(held.computed - image.offset, 0, request.exported_tokens[index]);
    if (first_token >= image.tokens()) {  // its rows are done, or the prefix cache has them
      held.images.erase(index);
      continue;
    }
    if (holds_one && image.offset >= held.computed + rows_ahead) break;
    if (!held.images.contains(index)) {
      const PooledImagePtr cached = cache_.find(request.image_key(index), first_token);
      if (!cached) return Want{&sequence, index};
      held.images.emplace(index, cached);
      ++cache_hits_;
    }
    if (!held.images.at(index)->ready) break;
    holds_one = true;
  }
  return std::nullopt;
}

void EncoderQueue::begin_images(const std::vector<SequencePtr>& prefilling, int rows_ahead, Plan& plan) {
  const auto tokens_left = [](Want want) {
    const std::vector<PromptImage>& images = want.sequence->request->images;
    return images.back().end() - images[want.image].offset;
  };
  std::vector<std::optional<Want>> chosen(lanes_.size());
  for (const SequencePtr& sequence : prefilling) {
    const std::optional<Want> want = find_want(*sequence, rows_ahead);
    if (!want) continue;
    const int lane = lane_for(sequence->request->images[want->image].tokens());
    if (!chosen[lane] || (!lanes_[lane].oldests_turn && tokens_left(*want) < tokens_left(*chosen[lane]))) {
      chosen[lane] = want;
    }
  }

  // Once an image finds the pool full, each smaller class keeps to one image, which in time leaves it room.
  bool pool_is_short = false;
  for (int lane = 0; lane < std::ssize(lanes_) && flops_left_ > 0; ++lane) {
    if (lanes_[lane].image || !chosen[lane]) continue;
    if (pool_is_short && cache_.any_held([&](const PooledImage& image) { return lane_for(image.tokens) == lane; })) {
      continue;
    }
    if (!begin(lane, *chosen[lane], plan)) pool_is_short = true;
  }
}

bool EncoderQueue::begin(int index, Want want, Plan& plan) {
  const OpenRequest& request = *want.sequence->request;
  const PooledImagePtr image = cache_.reserve(request.image_key(want.image), request.images[want.image].tokens());
  if (!image) return false;
  want.sequence->held.images.emplace(want.image, image);
  Lane& lane = lanes_[index];
  lane = {.image = image, .began = images_begun_++, .oldests_turn = !lane.oldests_turn};
  plan.encoder_chunks.push_back({.lane = index, .image = image, .begins = &request.images[want.image]});
  return true;
}

bool EncoderQueue::encode_until_one_is_ready(Plan& plan) {
  Lane *oldest = nullptr, *smallest = nullptr;
  for (Lane& lane : lanes_) {
    if (!lane.image) continue;
    smallest = &lane;
    if (!oldest || lane.began < oldest->began) oldest = &lane;
  }
  while (oldest && flops_left_ > 0) {
    Lane& lane = owed_to_oldest_ > 0 ? *oldest : *smallest;
    const int patches = lane.image->tokens * kPatchesPerToken;
    const double patch_flops = budget_.patch_flops(lane.stage, patches);
    const double flops = &lane == smallest ? flops_left_ : std::min(flops_left_, owed_to_oldest_);
    const int affordable = static_cast<int>(std::min<double>(flops / patch_flops + 1, budget_.chunk_patches));
    const int count = std::min(round_up(affordable, kLeastEncoderChunk), patches - lane.next_patch);
    plan.encoder_chunks.push_back(
        {static_cast<int>(&lane - lanes_.data()), lane.image, nullptr, lane.stage, lane.next_patch, count});
    flops_left_ -= count * patch_flops;
    owed_to_oldest_ += (&lane == oldest ? -count : count) * patch_flops;
    if (oldest == smallest) owed_to_oldest_ = 0;
    lane.next_patch = (lane.next_patch + count) % patches;
    if (lane.next_patch > 0 || ++lane.stage < budget_.stages) continue;
    lane.image->ready = true;
    lane.image = nullptr;
    ++images_encoded_;
    return true;
  }
  return false;
}

int EncoderQueue::lane_for(int tokens) const {
  return static_cast<int>(std::ranges::count_if(budget_.lane_tokens, [&](int most) { return most >= tokens; })) - 1;
}

}  // namespace swimbird
