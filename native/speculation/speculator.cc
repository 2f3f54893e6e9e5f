#include "speculation/speculator.h"

#include <algorithm>
#include <utility>

namespace swimbird {
namespace {

// Drafting stops when its credit is spent, and every step earns it this much. That bounds what it can ever cost.
// With as much as at first, it tries a draft that seems not to pay, in case that has changed.
constexpr double kAllowance = 0.01;
constexpr double kFirstCredit = 2.5, kMostCredit = 5;

// All gains are reckoned against a plain step, so one is timed now and then, and often at first.
constexpr int kMostStepsPerPlain = 32;

// Costs and odds are estimates, so a guess must pay with something to spare.
constexpr double kMargin = 1.1, kLeastGain = 0.05;

// A better guess gains its own token, and also keeps those after it.
constexpr double kTokensPerGuess = 1.5;

}  // namespace

Speculator::Speculator(const Vocabulary& vocabulary, DraftTools tools)
    : vocabulary_(vocabulary), tools_(std::move(tools)), credit_(kFirstCredit) {
  for (Rates& rates : rates_) {
    for (int length = 1; length <= kLongestRepeat; ++length) rates.repeat[length - 1] = Acceptance(0.1 * length);
    for (int band = 0; band < std::ssize(rates.copy_by_odds); ++band) {
      rates.copy_by_odds[band] = Acceptance(0.6 + 0.09 * band);
    }
  }
}

void Speculator::propose(const std::vector<SequencePtr>& decoding) {
  rows_ = plain_rows_ = static_cast<int>(decoding.size());
  expected_tokens_ = rows_;
  copy_seconds_ = 0;
  mood_ = credit_ >= kFirstCredit ? Mood::kProbe : Mood::kDraft;
  if (!times_.is_known() || credit_ <= 0 || steps_since_plain_ >= steps_per_plain_) mood_ = Mood::kWatch;
  if (steps_since_plain_ >= steps_per_plain_) steps_per_plain_ = std::min(steps_per_plain_ + 1, kMostStepsPerPlain);
  if (rows_ >= tools_.most_rows) return;

  // A latent step's input is a vector, which no guess can match.
  for (const SequencePtr& sequence : decoding) {
    if (sequence->state.span_length == kNone) chains_.push_back({sequence, sequence->length()});
  }
  std::vector<Chain*> growing;
  for (Chain& chain : chains_) growing.push_back(&chain);
  for (int length = 0; length < kLongestDraft && !growing.empty(); ++length) growing = extend_all(growing);
}

// Adds a token to each chain where that pays, and returns those that may take another.
std::vector<Speculator::Chain*> Speculator::extend_all(const std::vector<Chain*>& chains) {
  std::vector<Chain*> growing, unsure;
  std::vector<Guess> guesses;
  double copy_tokens = 0;
  int copy_rows = 0;
  const double copy_share = times_.seconds(Pass::kDraft, static_cast<int>(chains.size())) / std::ssize(chains);
  for (Chain* chain : chains) {
    const Guess guess = free_guess(*chain);
    if (!tools_.make_room(*chain->sequence, chain->drafted + 1)) continue;
    const double copy_odds = rates_of(*chain).copy.rate();
    const bool wants_copy = tools_.run_copy && rows_ + std::ssize(unsure) < tools_.most_rows &&
                            copy_rows + chain->unread_rows <= tools_.most_rows &&
                            (!is_worth(chain->survival * guess.odds(), seconds_for(1)) || !guess.acceptance ||
                             is_worth(kTokensPerGuess * chain->survival * (copy_odds - guess.odds()), copy_share));
    if (wants_copy) {
      unsure.push_back(chain);
      guesses.push_back(guess);
      copy_tokens += chain->survival * copy_odds;
      copy_rows += chain->unread_rows;
    } else if (extend(*chain, guess)) {
      growing.push_back(chain);
    }
  }
  if (unsure.empty()) return growing;

  const double seconds = times_.seconds(Pass::kDraft, copy_rows) + seconds_for(static_cast<int>(unsure.size()));
  const bool probes = mood_ == Mood::kProbe && rows_ == plain_rows_ && copy_seconds_ == 0;
  if (probes || is_worth(copy_tokens, seconds)) guesses = ask_copy(unsure);
  for (size_t i = 0; i < unsure.size(); ++i) {
    if (extend(*unsure[i], guesses[i])) growing.push_back(unsure[i]);
  }
  return growing;
}

Speculator::Guess Speculator::free_guess(Chain& chain) {
  const Sequence& sequence = *chain.sequence;
  const size_t drafted = chain.drafted;
  const int index = chain.first_index + chain.drafted;
  Rates& rates = rates_of(chain);
  if (drafted < sequence.expected.size() &&
      std::ranges::equal(sequence.draft, std::span(sequence.expected).first(drafted))) {
    return chain.guesses.emplace_back(Guess{sequence.expected[drafted], &rates.foretold, index});
  }
  const Repeat repeat = find_repeat(sequence);
  if (repeat.length == 0) return {};
  return chain.guesses.emplace_back(Guess{repeat.next, &rates.repeat[repeat.length - 1], index});
}

std::vector<Speculator::Guess> Speculator::ask_copy(const std::vector<Chain*>& chains) {
  std::vector<CopyInput> inputs;
  int rows = 0;
  for (Chain* chain : chains) {
    rows += chain->unread_rows;
    inputs.push_back({chain->sequence, std::exchange(chain->unread_rows, 0)});
  }
  std::vector<CopyGuess> drawn;
  times_.observe(Pass::kDraft, rows, tools_.run_copy(inputs, drawn));
  copy_seconds_ += times_.seconds(Pass::kDraft, rows);

  std::vector<Guess> guesses;
  for (size_t i = 0; i < chains.size(); ++i) {
    Chain& chain = *chains[i];
    Rates& rates = rates_of(chain);
    const int index = chain.first_index + chain.drafted;
    const size_t bands = rates.copy_by_odds.size();
    const size_t band = drawn[i].odds < 1 ? static_cast<size_t>(drawn[i].odds * bands) : bands - 1;
    chain.guesses.push_back({drawn[i].token, &rates.copy, index});
    guesses.push_back(chain.guesses.emplace_back(Guess{drawn[i].token, &rates.copy_by_odds[band], index}));
  }
  return guesses;
}

// Drafts the guess if that pays. True if another may follow it.
bool Speculator::extend(Chain& chain, const Guess& guess) {
  Sequence& sequence = *chain.sequence;
  if (!guess.acceptance || rows_ == tools_.most_rows) return false;
  if (!sequence.request->ignore_eos && is_eos(vocabulary_, guess.token)) return false;
  const bool probes = mood_ == Mood::kProbe && rows_ == plain_rows_ && guess.odds() > 0.5;
  if (!probes && !is_worth(chain.survival * guess.odds(), seconds_for(1))) return false;
  sequence.draft.push_back(guess.token);
  ++chain.drafted;
  chain.survival *= guess.odds();
  expected_tokens_ += chain.survival;
  ++chain.unread_rows;
  ++rows_;
  return guess.token != vocabulary_.latent_start;
}

// Whether they would come faster than the step's other tokens, and than a plain step's.
bool Speculator::is_worth(double tokens, double seconds) const {
  if (tools_.at_any_cost) return tokens > kLeastGain;
  const double rate = std::max(plain_rows_ / times_.seconds(Pass::kExact, plain_rows_),
                               expected_tokens_ / (times_.seconds(Pass::kExact, rows_) + copy_seconds_));
  return mood_ != Mood::kWatch && tokens > std::max(kMargin * rate * seconds, kLeastGain);
}

double Speculator::seconds_for(int more_rows) const {
  return times_.seconds(Pass::kExact, rows_ + more_rows) - times_.seconds(Pass::kExact, rows_);
}

void Speculator::learn(double forward_seconds) {
  times_.observe(Pass::kExact, rows_, forward_seconds);
  int gained = 0;
  for (const Chain& chain : std::exchange(chains_, {})) {
    const Sequence& sequence = *chain.sequence;
    const int taken = sequence.length() - chain.first_index;
    for (const Guess& guess : chain.guesses) {
      if (guess.index < sequence.length()) guess.acceptance->observe(sequence.token(guess.index) == guess.token);
    }
    drafted_ += chain.drafted;
    gained += std::max(taken - 1, 0);
  }
  accepted_ += gained;
  const double spent =
      (times_.seconds(Pass::kExact, rows_) + copy_seconds_) / times_.seconds(Pass::kExact, plain_rows_);
  credit_ = std::min(credit_ + kAllowance + 1 + static_cast<double>(gained) / plain_rows_ - spent, kMostCredit);
  steps_since_plain_ = rows_ == plain_rows_ ? 0 : steps_since_plain_ + 1;
}

}  // namespace swimbird
