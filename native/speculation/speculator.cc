#include "speculation/speculator.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace swimbird {
namespace {

// Drafting stops when its credit is spent, and every step earns it this much. That bounds what it can ever cost.
// What it gains is credit too, and enough is kept to outlast a run of bad luck.
constexpr double kAllowance = 0.01;
constexpr double kFirstCredit = 5, kMostCredit = 10;

// A second, small balance pays for trying a draft that seems not to pay, in case that has changed.
constexpr double kCreditToProbe = 2.5, kMostProbeCredit = 5;

// All gains are reckoned against a plain step, so one is timed now and then, and often at first.
constexpr int kMostStepsPerPlain = 64;

// Costs and odds are estimates, so a guess must pay with something to spare.
constexpr double kMargin = 1.1, kLeastGain = 0.05;

// A better guess gains its own token, keeps those after it, and has the copy check the free ones that follow.
constexpr double kTokensPerGuess = 2.5;

constexpr float kNearTie = 0.25f;  // the first band of leads, in nats

}  // namespace

Speculator::Speculator(const Vocabulary& vocabulary, DraftTools tools)
    : vocabulary_(vocabulary), tools_(std::move(tools)), credit_(kFirstCredit), probe_credit_(kCreditToProbe) {
  for (Rates& rates : rates_) {
    for (int length = 1; length <= kLongestRepeat; ++length) rates.repeat[length - 1] = Acceptance(0.1 * length);
    rates.copy_by_lead = {Acceptance(0.6), Acceptance(0.75), Acceptance(0.9), Acceptance(0.96), Acceptance(0.99)};
  }
}

void Speculator::propose(const std::vector<SequencePtr>& decoding) {
  rows_ = plain_rows_ = static_cast<int>(decoding.size());
  copy_seconds_ = 0;
  mood_ = probe_credit_ >= kCreditToProbe ? Mood::kProbe : Mood::kDraft;
  if (!times_.is_known() || credit_ <= 0 || steps_since_plain_ >= steps_per_plain_) mood_ = Mood::kWatch;
  if (steps_since_plain_ >= steps_per_plain_) steps_per_plain_ = std::min(2 * steps_per_plain_, kMostStepsPerPlain);
  // The cost of many more rows than have been timed is a guess, and one bad step could lose more than the credit.
  most_rows_ = std::min(tools_.most_rows, 2 * std::max(most_timed_rows_, rows_));
  if (rows_ >= most_rows_) return;

  // A latent step's input is a vector, which no guess can match.
  for (const SequencePtr& sequence : decoding) {
    if (sequence->state.span_length == kNone) chains_.push_back({sequence, sequence->length()});
  }
  steady_rate_ = steady_rate();
  std::vector<Chain*> growing;
  for (Chain& chain : chains_) growing.push_back(&chain);
  while (!growing.empty()) growing = extend_all(growing);
}

// Adds to each chain where that pays, and returns those that may take more.
std::vector<Speculator::Chain*> Speculator::extend_all(const std::vector<Chain*>& chains) {
  std::vector<Chain*> growing, unsure;
  int copy_rows = 0;
  const double pass_share = times_.seconds(Pass::kDraft, static_cast<int>(chains.size())) / std::ssize(chains);
  for (Chain* chain : chains) {
    if (!tools_.make_room(*chain->sequence, chain->drafted + 1)) continue;
    const Guess guess = free_guess(*chain);
    if (guess.acceptance) chain->guesses.push_back(guess);
    const double copy_odds = rates_of(*chain).copy.rate();
    const bool wants_copy = tools_.run_copy && rows_ + std::ssize(unsure) < most_rows_ &&
                            copy_rows + chain->unread_rows <= tools_.most_rows &&
                            (!is_worth(chain->survival * guess.odds(), seconds_for(1)) || !guess.acceptance ||
                             is_worth(kTokensPerGuess * chain->survival * (copy_odds - guess.odds()), pass_share));
    if (wants_copy) {
      unsure.push_back(chain);
      copy_rows += chain->unread_rows;
    } else if (extend(*chain, guess)) {
      growing.push_back(chain);
    }
  }
  if (unsure.empty()) return growing;

  double tokens = 0, rows = 0;
  for (Chain* chain : unsure) {
    const double draws = look_ahead(*chain, pass_share, copy_rows);
    tokens += chain->survival * rates_of(*chain).copy.rate() * draws;
    rows += draws;
  }
  const double row_seconds = seconds_for(static_cast<int>(unsure.size())) / std::ssize(unsure);
  const bool probes = mood_ == Mood::kProbe && rows_ == plain_rows_ && copy_seconds_ == 0;
  if (probes || is_worth(tokens, times_.seconds(Pass::kDraft, copy_rows) + rows * row_seconds)) {
    std::ranges::copy(extend_by_copy(unsure, copy_rows), std::back_inserter(growing));
    return growing;
  }
  for (Chain* chain : unsure) {
    chain->sequence->draft.resize(chain->drafted);
    if (extend(*chain, free_guess(*chain))) growing.push_back(chain);
  }
  return growing;
}

// For the place after the sequence's draft.
Speculator::Guess Speculator::free_guess(const Chain& chain) {
  const Sequence& sequence = *chain.sequence;
  const size_t drafted = sequence.draft.size();
  const int index = chain.first_index + static_cast<int>(drafted);
  Rates& rates = rates_of(chain);
  if (drafted < sequence.expected.size() &&
      std::ranges::equal(sequence.draft, std::span(sequence.expected).first(drafted))) {
    return {sequence.expected[drafted], &rates.foretold, index};
  }
  const Repeat repeat = find_repeat(sequence);
  return repeat.length == 0 ? Guess{} : Guess{repeat.next, &rates.repeat[repeat.length - 1], index};
}

// Drafts save the copy's passes as they do the exact ones: a free guess rides along as a row, and if the copy agrees
// with it, the pass gives another token. Puts such guesses on the draft for now, and returns the draws to expect.
double Speculator::look_ahead(Chain& chain, double pass_share, int& copy_rows) {
  Sequence& sequence = *chain.sequence;
  chain.ahead.clear();
  double draws = 1, odds = 1;
  for (int place = chain.drafted + 1; place < kLongestDraft && copy_rows < tools_.most_rows; ++place, ++copy_rows) {
    const Guess guess = free_guess(chain);
    odds *= guess.odds();
    const double row = times_.seconds(Pass::kDraft, copy_rows + 1) - times_.seconds(Pass::kDraft, copy_rows);
    const bool pays = odds > kLeastGain && (tools_.at_any_cost || odds * pass_share > kMargin * row);
    if (!pays || !tools_.make_room(sequence, place + 1)) break;
    sequence.draft.push_back(guess.token);
    chain.ahead.push_back(guess);
    draws += odds;
  }
  return draws;
}

std::vector<Speculator::Chain*> Speculator::extend_by_copy(const std::vector<Chain*>& chains, int copy_rows) {
  std::vector<CopyTask> tasks;
  for (Chain* chain : chains)
    tasks.push_back({chain->sequence, chain->unread_rows, static_cast<int>(chain->ahead.size())});
  times_.observe(Pass::kDraft, copy_rows, tools_.run_copy(tasks));
  copy_seconds_ += times_.seconds(Pass::kDraft, copy_rows);

  std::vector<Chain*> growing;
  for (size_t i = 0; i < chains.size(); ++i) {
    Chain& chain = *chains[i];
    Rates& rates = rates_of(chain);
    chain.sequence->draft.resize(chain.drafted);
    bool grows = true;
    for (size_t place = 0; grows && place < tasks[i].drawn.size(); ++place) {
      const auto [token, lead] = tasks[i].drawn[place];
      size_t band = 0;
      while (band + 1 < rates.copy_by_lead.size() && lead >= kNearTie * static_cast<float>(1 << band)) ++band;
      const int index = chain.first_index + chain.drafted;
      if (place > 0 && place < chain.ahead.size()) chain.guesses.push_back(chain.ahead[place]);
      chain.guesses.push_back({token, &rates.copy, index});
      grows = extend(chain, chain.guesses.emplace_back(Guess{token, &rates.copy_by_lead[band], index}));
    }
    chain.unread_rows = 1;
    if (grows) growing.push_back(&chain);
  }
  return growing;
}

// Drafts the guess if that pays. True if another may follow it.
bool Speculator::extend(Chain& chain, const Guess& guess) {
  Sequence& sequence = *chain.sequence;
  if (!guess.acceptance || rows_ == most_rows_) return false;
  if (!sequence.request->ignore_eos && is_eos(vocabulary_, guess.token)) return false;
  const bool probes = mood_ == Mood::kProbe && rows_ == plain_rows_ && guess.odds() > 0.5;
  if (!probes && !is_worth(chain.survival * guess.odds(), seconds_for(1))) return false;
  sequence.draft.push_back(guess.token);
  ++chain.drafted;
  chain.survival *= guess.odds();
  ++chain.unread_rows;
  ++rows_;
  return guess.token != vocabulary_.latent_start && chain.drafted < kLongestDraft;
}

// Tokens a second from steps with the best fixed number of the copy's drafts, which may be none.
double Speculator::steady_rate() {
  const int count = static_cast<int>(chains_.size());
  double tokens = plain_rows_, best = tokens / times_.seconds(Pass::kExact, plain_rows_);
  if (!tools_.run_copy || count == 0) return best;
  for (int length = 1; plain_rows_ + length * count <= tools_.most_rows; ++length) {
    for (const Chain& chain : chains_) tokens += std::pow(rates_of(chain).copy.rate(), length);
    best = std::max(best, tokens / (times_.seconds(Pass::kExact, plain_rows_ + length * count) +
                                    length * times_.seconds(Pass::kDraft, count)));
  }
  return best;
}

// Whether they would come faster than if they were left to later steps.
bool Speculator::is_worth(double tokens, double seconds) const {
  if (tools_.at_any_cost) return tokens > kLeastGain;
  return mood_ != Mood::kWatch && tokens > std::max(kMargin * steady_rate_ * seconds, kLeastGain);
}

double Speculator::seconds_for(int more_rows) const {
  return times_.seconds(Pass::kExact, rows_ + more_rows) - times_.seconds(Pass::kExact, rows_);
}

void Speculator::learn(double forward_seconds) {
  times_.observe(Pass::kExact, rows_, forward_seconds);
  most_timed_rows_ = std::max(most_timed_rows_, rows_);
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
  const double earned = kAllowance + 1 + static_cast<double>(gained) / plain_rows_ - spent;
  credit_ = std::min(credit_ + earned, kMostCredit);
  probe_credit_ = std::clamp(probe_credit_ + earned, 0.0, kMostProbeCredit);
  steps_since_plain_ = rows_ == plain_rows_ ? 0 : steps_since_plain_ + 1;
}

}  // namespace swimbird
