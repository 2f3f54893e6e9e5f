// Decides which tokens to draft, so that one step can check several. It knows no device.
//
// A draft changes no reply: each token is sampled from the exact logits as always, and a drafted row is kept only
// if its input was the token sampled. So all that is decided here is time. A guess is drafted if the tokens that it
// should gain are worth more than its row, at the measured acceptance and the measured cost of rows.
#pragma once

#include <functional>

#include "speculation/acceptance.h"
#include "speculation/pass_times.h"
#include "speculation/repeats.h"

namespace swimbird {

inline constexpr int kLongestDraft = 15;

// A token that the model's small copy drew, and how far it led the next best, in nats.
struct CopyGuess {
  int32_t token;
  float lead;
};

// The sequence's draft ends with `ahead` free guesses, and before those are `unread` tokens that the copy has yet to
// read. The copy draws in the place of the first guess, and goes on for as long as it agrees with them.
struct CopyTask {
  SequencePtr sequence;
  int unread, ahead;
  std::vector<CopyGuess> drawn{};
};

struct DraftTools {
  int most_rows;  // in a step with drafts
  // Whether the sequence can have a draft of this many tokens.
  std::function<bool(Sequence&, int tokens)> make_room;
  // Runs the copy, and says how many seconds that took. Null if there is no copy.
  std::function<double(std::vector<CopyTask>&)> run_copy;
  bool at_any_cost = false;  // for tests
};

class Speculator {
 public:
  Speculator(const Vocabulary& vocabulary, DraftTools tools);

  // Sets the drafts of a step in which these sequences decode, and nothing else runs.
  void propose(const std::vector<SequencePtr>& decoding);

  // Follows propose(), once that step's tokens are recorded.
  void learn(double forward_seconds);

  int64_t drafted() const { return drafted_; }
  int64_t accepted() const { return accepted_; }

 private:
  struct Guess {
    int32_t token = kNone;
    Acceptance* acceptance = nullptr;
    int index = 0;  // of the token in its sequence

    double odds() const { return acceptance ? acceptance->rate() : 0; }
  };

  // One sequence's draft in the making.
  struct Chain {
    SequencePtr sequence;
    int first_index;
    double survival = 1;  // the odds that all of it is right
    int unread_rows = 1;  // by the copy
    int drafted = 0;
    std::vector<Guess> guesses{};  // drafted or not, each is scored if its place is reached
    std::vector<Guess> ahead{};    // free guesses for the copy to try
  };

  // Greedy and sampled replies repeat themselves, and agree with the copy, at different rates.
  struct Rates {
    Acceptance foretold{0.9}, copy{0.92, 12};  // the copy is scored only when it runs, so bad luck must not stop it
    std::array<Acceptance, kLongestRepeat> repeat;  // by the length of the match
    std::array<Acceptance, 5> copy_by_lead;         // in bands that double
  };

  std::vector<Chain*> extend_all(const std::vector<Chain*>& chains);
  Guess free_guess(const Chain& chain);
  double look_ahead(Chain& chain, double pass_share, int& copy_rows);
  std::vector<Chain*> extend_by_copy(const std::vector<Chain*>& chains, int copy_rows);
  bool extend(Chain& chain, const Guess& guess);
  double steady_rate();
  bool is_worth(double tokens, double seconds) const;
  double seconds_for(int more_rows) const;
  Rates& rates_of(const Chain& chain) { return rates_[chain.sequence->state.params.temperature > 0]; }

  const Vocabulary vocabulary_;
  const DraftTools tools_;
  PassTimes times_;
  std::array<Rates, 2> rates_;
  double credit_, probe_credit_;  // in plain steps: what drafts may still lose
  int most_timed_rows_ = 0;
  int steps_since_plain_ = 0, steps_per_plain_ = 1;
  int64_t drafted_ = 0, accepted_ = 0;

  // Of the step under way.
  enum class Mood { kWatch, kDraft, kProbe } mood_ = Mood::kWatch;
  std::vector<Chain> chains_;
  int plain_rows_ = 0, rows_ = 0, most_rows_ = 0;
  double steady_rate_ = 0, copy_seconds_ = 0;
};

}  // namespace swimbird
