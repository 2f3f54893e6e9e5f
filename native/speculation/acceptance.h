#pragma once

namespace swimbird {

// How often one kind of guess has lately been right.
class Acceptance {
 public:
  // The prior counts as `weight` observations.
  explicit Acceptance(double prior = 0.5, int weight = 3) : rate_(prior), weight_(weight) {}

  double rate() const { return rate_; }

  void observe(bool was_right) {
    if (weight_ < kMemory) ++weight_;
    rate_ += ((was_right ? 1 : 0) - rate_) / weight_;
  }

 private:
  static constexpr int kMemory = 48;
  double rate_;
  int weight_;
};

}  // namespace swimbird
