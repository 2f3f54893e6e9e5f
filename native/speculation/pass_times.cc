#include "speculation/pass_times.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace swimbird {
namespace {

// Variances, of logarithms.
constexpr double kUnknown = 100, kCopyUnknown = 0.16, kDoublingUnknown = 0.04;  // at first
constexpr double kCommonDrift = 9e-4, kOwnDrift = 1e-5;                         // from one pass to the next
constexpr double kNoise = 0.01;

}  // namespace

PassTimes::Place::Place(Pass pass, int rows) {
  static_assert(1 << (kKnots - 1) == kMostCheckedRows);
  const int doublings = std::bit_width(static_cast<unsigned>(std::min(rows, kMostCheckedRows - 1))) - 1;
  knot = static_cast<int>(pass) * kKnots + doublings;
  along = std::log2(rows) - doublings;
}

// Hopeful guesses, since a pass that is never tried is never timed.
PassTimes::PassTimes() {
  for (int i = 0; i < kStates; ++i) {
    const bool is_copy = i >= kKnots;
    const int further_rows = (1 << i % kKnots) - 1;
    log_seconds_[i] = std::log(is_copy ? 0.35 + 0.02 * further_rows : 1 + 0.03 * further_rows);
    for (int j = 0; j < kStates; ++j) {
      const double shared = is_copy * kCopyUnknown + std::min(i % kKnots, j % kKnots) * kDoublingUnknown;
      covariance_[i][j] = kUnknown + (is_copy == (j >= kKnots) ? shared : 0);
    }
  }
}

double PassTimes::seconds(Pass pass, int rows) const { return std::exp(Place(pass, rows).in(log_seconds_)); }

void PassTimes::observe(Pass pass, int rows, double seconds) {
  if (rows > kMostCheckedRows || !(seconds > 0)) return;
  const Place place(pass, rows);
  State shared;  // each state's covariance with this pass
  for (int i = 0; i < kStates; ++i) {
    // The first pass is slowed by cold caches, so the second sets the level afresh.
    for (double& entry : covariance_[i]) entry += observations_ == 1 ? kUnknown : kCommonDrift;
    covariance_[i][i] += kOwnDrift;
    shared[i] = place.in(covariance_[i]);
  }
  observations_ += !is_known();

  // A pass that the system interrupted must not undo what is known.
  const double variance = place.in(shared) + kNoise, limit = 2 * std::sqrt(variance);
  const double error = std::clamp(std::log(seconds) - place.in(log_seconds_), -2 * limit, limit);
  for (int i = 0; i < kStates; ++i) {
    log_seconds_[i] += shared[i] / variance * error;
    for (int j = 0; j < kStates; ++j) covariance_[i][j] -= shared[i] * shared[j] / variance;
  }
}

}  // namespace swimbird
