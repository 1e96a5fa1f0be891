#include "placement/rater.h"

#include <algorithm>
#include <cmath>

namespace unidle::placement {
namespace {

// The published policies scale by the largest node of their trace, and round their scores down.
constexpr double kScaleMillicpus = 128'000;
constexpr int kScaleMilli = 8000;

// The mix and the free room are looked at again this often, and sooner while few pods have been seen.
constexpr std::int64_t kLessonsPerFill = 24;
constexpr std::int64_t kLeastPodsPerLesson = 32;
constexpr std::int64_t kPodsPerPrice = 16;
constexpr std::int64_t kPodsPerHalfLife = 20'000;

double BestFitScore(const Machine& machine, const Need& need) {
  const double cpus = static_cast<double>(machine.millicpus() - need.millicpus) / kScaleMillicpus;
  const double gpus = static_cast<double>(machine.free_milli() - need.gpu_milli()) / kScaleMilli;
  return std::floor(100 * (1 - (0.5 * cpus + 0.5 * gpus)));
}

double DotProductScore(const Machine& machine, const Need& need) {
  const double cpus = static_cast<double>(machine.millicpus()) / kScaleMillicpus *
                      (static_cast<double>(need.millicpus) / kScaleMillicpus);
  const double gpus =
      static_cast<double>(machine.free_milli()) / kScaleMilli * (static_cast<double>(need.gpu_milli()) / kScaleMilli);
  return std::floor(100 * (1 - (cpus + gpus) / 2));
}

int GpuPackingScore(const Machine& machine, const Seat& seat) {
  const auto cards = static_cast<int>(machine.cards().size());
  if (seat.cards.empty()) {
    return 0;
  }
  if (machine.free_milli() == cards * kWhole) {
    return 33 - cards;
  }
  const auto opened = static_cast<int>(
      std::ranges::count_if(seat.cards, [&](std::uint16_t card) { return machine.cards()[card].free == kWhole; }));
  return opened > 0 ? 50 - opened : 100 - machine.cards()[seat.cards[0]].free / 100;
}

int GpuClusteringScore(const Machine& machine, const Need& need) {
  if (need.gpus == 0) {
    return 0;
  }
  const auto [like, unlike] = machine.LikeAndUnlike(need);
  return (like > 0 ? 50 : 0) + (unlike == 0 ? 25 : 0) + 25 * (kScaleMilli - machine.free_milli()) / kScaleMilli;
}

}  // namespace

double Slack(const Machine& machine, const Need& need) {
  if (!need.shares_card()) {
    return static_cast<double>(machine.free_milli() - need.gpu_milli());
  }
  int least = kWhole;
  for (const Card& card : machine.cards()) {
    least = machine.Accepts(card, need) ? std::min<int>(least, card.free) : least;
  }
  return (least < kWhole ? least : machine.free_milli()) - need.milli;
}

void Rater::Learn(const Fleet& fleet) {
  if (policy_ == Policy::kFgd) {
    fragmentation_ = Fragmentation(fleet, mix_.Commonest(Fragmentation::kTypical));
  } else {
    waste_.Learn(fleet, mix_.Commonest(1));
  }
  ++edition_;
}

void Rater::Tell(Mix mix) {
  told_ = true;
  mix_ = std::move(mix);
}

void Rater::Observe(const Fleet& fleet, const Need& need) {
  if (policy_ != Policy::kFgd && policy_ != Policy::kUnidle) {
    return;
  }
  ++observed_;
  if (!told_) {
    mix_.Add(need);
    if (observed_ % kPodsPerHalfLife == 0) {
      mix_.Fade();
    }
  }
  const bool due = observed_ == next_lesson_;
  if (due) {
    Learn(fleet);
    const std::int64_t longest = std::max(kLeastPodsPerLesson, fleet.open_milli() / kWhole / kLessonsPerFill);
    next_lesson_ += told_ ? longest : std::min(observed_ / 2 + 1, longest);
    next_lesson_ = told_ && policy_ == Policy::kFgd ? 0 : next_lesson_;
  }
  if (policy_ == Policy::kUnidle && (due || observed_ % kPodsPerPrice == 0)) {
    prices_ = waste_.Prices(fleet);
  }
}

// Tries each card in a state of its own, for a need that shares one. The first of the best is taken.
template <typename Measure, typename Cost>
Rating Rater::RateChange(const Machine& machine, const Need& need, const Measure& measure, Cost cost) const {
  const double before = measure.Of(machine);
  after_ = machine;
  seat_.need = need;
  Rating best;
  const auto consider = [&](int card) {
    machine.ChooseCards(seat_, card);
    after_.Take(seat_);
    if (const double value = cost(measure.Of(after_) - before); value < best.cost) {
      best = {value, card};
    }
    after_.Give(seat_);
  };
  if (need.gpus != 1 || !need.shares_card()) {
    consider(Machine::kAnyCard);
    return best;
  }
  const std::vector<Card>& cards = machine.cards();
  for (auto card = cards.begin(); card != cards.end(); ++card) {
    if (machine.Accepts(*card, need) && std::find(cards.begin(), card, *card) == card) {
      consider(static_cast<int>(card - cards.begin()));
    }
  }
  return best;
}

Rating Rater::Rate(const Machine& machine, const Need& need) const {
  switch (policy_) {
    case Policy::kRandom:
      break;
    case Policy::kDotProd:
      return {-DotProductScore(machine, need)};
    case Policy::kGpuClustering:
      return {static_cast<double>(-GpuClusteringScore(machine, need))};
    case Policy::kGpuPacking:
      seat_.need = need;
      machine.ChooseCards(seat_);
      return {static_cast<double>(-GpuPackingScore(machine, seat_))};
    case Policy::kBestFit:
      return {-BestFitScore(machine, need)};
    case Policy::kFgd:
      // The margin keeps a change that is nil but for rounding from losing a point.
      return RateChange(machine, need, fragmentation_,
                        [](double rise) { return -std::floor(100 / (1 + std::exp(rise / kWhole)) + 1e-9); });
    case Policy::kUnidle: {
      // Of nodes that are as good, the fuller one.
      const double tie_break = 1e-5 * machine.free_milli();
      return RateChange(machine, need, waste_, [&](double rise) { return rise + tie_break; });
    }
    case Policy::kTightest:
      return {Slack(machine, need)};
    case Policy::kSpread:
      return {-static_cast<double>(machine.free_milli())};
  }
  return {0};
}

}  // namespace unidle::placement
