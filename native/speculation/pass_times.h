#pragma once

#include <array>

namespace swimbird {

inline constexpr int kMostCheckedRows = 32;  // a step of more rows is bound by arithmetic, and gains nothing by drafts

enum class Pass { kExact, kDraft };

// What a forward pass of a few rows costs on this device, learnt from the passes that have run.
//
// Times drift together, with the length of the context and the host's other work, but their ratios hardly do. A Kalman
// filter tells the two apart. Its state is the logarithm of each kind of pass's time at 1, 2, 4, ... rows.
class PassTimes {
 public:
  PassTimes();

  bool is_known() const { return observations_ >= 3; }
  double seconds(Pass pass, int rows) const;
  void observe(Pass pass, int rows, double seconds);

 private:
  static constexpr int kKnots = 6, kStates = 2 * kKnots;
  using State = std::array<double, kStates>;

  // A number of rows, between a knot and the next.
  struct Place {
    Place(Pass pass, int rows);
    double in(const State& state) const { return state[knot] + along * (state[knot + 1] - state[knot]); }

    int knot;
    double along;
  };

  State log_seconds_;
  std::array<State, kStates> covariance_;
  int observations_ = 0;
};

}  // namespace swimbird
