#include "placement/card_values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace unidle::placement {
namespace {

// Packings whose waste differs by less than this many thousandths count as about equal.
constexpr double kTemperature = 20;
// An item for which there is no room is worth at most this much more than its size.
constexpr double kMostBonus = 0.5;
constexpr int kRounds = 60;
constexpr double kDamping = 0.5;
// Shares are rounded up to this, which keeps the number of ways to fill a card within a double.
constexpr int kGrain = 5;

// MIG instances and the cards that hold them are measured in memory slots.
int MilliPerSlot(int card_slices) { return kWhole / SlotsOfCard(card_slices); }

std::size_t SizeOf(const Need& need) {
  if (need.mig != MigShape::kNone) {
    return static_cast<std::size_t>(RuleOf(need.mig).slots) * MilliPerSlot(RuleOf(need.mig).card_slices);
  }
  return static_cast<std::size_t>(need.shares_card() ? (need.milli + kGrain - 1) / kGrain * kGrain : need.gpu_milli());
}

std::size_t RoomOn(const Machine& machine, const Card& card) {
  return static_cast<std::size_t>(
      card.slots == 0 ? card.free : kWhole - std::popcount(card.slots) * MilliPerSlot(machine.mig_slices()));
}

}  // namespace

void CardValues::TakeItems(const std::vector<Shape>& shapes) {
  std::map<std::pair<bool, std::size_t>, Item> items;
  for (const auto& [need, weight] : shapes) {
    if (need.gpus > 0) {
      items.try_emplace({need.shares_card(), SizeOf(need)}, SizeOf(need)).first->second.demand +=
          weight * (need.shares_card() ? need.gpus : 1);
    }
  }
  for (const bool is_share : {true, false}) {
    std::vector<Item>& list = is_share ? shares_ : wholes_;
    for (const Item& known : std::exchange(list, {})) {
      if (const auto found = items.find({is_share, known.milli}); found != items.end()) {
        found->second.bonus = known.bonus;
        found->second.factor = known.factor;
      }
    }
  }
  step_ = kWhole;
  for (const auto& [key, item] : items) {
    (key.first ? shares_ : wholes_).push_back(item);
    step_ = std::gcd(step_, item.milli);
  }
}

void CardValues::Value() {
  for (std::size_t free = 0; free <= kWhole; free += step_) {
    ways_[free] = std::exp(-static_cast<double>(free) / kTemperature);
    for (auto item = shares_.begin(); item != shares_.end() && item->milli <= free; ++item) {
      ways_[free] += item->factor * ways_[free - item->milli];
    }
  }
  for (std::size_t cards = 1; cards < node_loss_.size(); ++cards) {
    // The sum is taken relative to its largest term, since a large node's would overflow.
    const double opened = std::log(ways_[kWhole]) - node_loss_[cards - 1] / kTemperature;
    const auto term = [&](const Item& item) {
      return item.bonus - node_loss_[cards - item.milli / kWhole] / kTemperature;
    };
    const std::span fitting(wholes_.begin(), std::ranges::upper_bound(wholes_, cards * kWhole, {}, &Item::milli));
    double largest = opened;
    for (const Item& item : fitting) {
      largest = std::max(largest, term(item));
    }
    double sum = std::exp(opened - largest);
    for (const Item& item : fitting) {
      sum += std::exp(term(item) - largest);
    }
    node_loss_[cards] = -kTemperature * (largest + std::log(sum));
  }
}

// Fills the supply in every way at once, each by its weight, and counts the items that this takes.
void CardValues::Flow(Supply supply) {
  for (std::size_t cards = supply.nodes.size() - 1; cards > 0; --cards) {
    const auto take = [&](std::size_t taken, double bonus) {
      const double flow =
          supply.nodes[cards] * std::exp(bonus + (node_loss_[cards] - node_loss_[cards - taken]) / kTemperature);
      supply.nodes[cards - taken] += flow;
      return flow;
    };
    supply.cards[kWhole] += take(1, std::log(ways_[kWhole]));
    for (auto item = wholes_.begin(); item != wholes_.end() && item->milli <= cards * kWhole; ++item) {
      item->used += take(item->milli / kWhole, item->bonus);
    }
  }
  for (std::size_t free = kWhole; free > 0; free -= step_) {
    const double per_way = supply.cards[free] / ways_[free];
    for (auto item = shares_.begin(); item != shares_.end() && item->milli <= free; ++item) {
      const double flow = per_way * item->factor * ways_[free - item->milli];
      supply.cards[free - item->milli] += flow;
      item->used += flow;
    }
  }
}

// Raises the bonus of items that got less than their share, and keeps the mean bonus at nothing.
void CardValues::Adjust() {
  constexpr double kTiny = 1e-9;
  constexpr double kLongestStep = 3;
  const auto for_each = [&](const auto& visit) {
    std::ranges::for_each(shares_, visit);
    std::ranges::for_each(wholes_, visit);
  };
  double used = 0;
  double asked = 0;
  for_each([&](const Item& item) {
    used += item.used * static_cast<double>(item.milli);
    asked += item.demand * static_cast<double>(item.milli);
  });
  double bonuses = 0;
  for_each([&](Item& item) {
    const double shortfall = std::log((item.demand * used / asked + kTiny) / (std::exchange(item.used, 0) + kTiny));
    item.bonus += kDamping * std::clamp(shortfall, -kLongestStep, kLongestStep);
    bonuses += item.bonus * item.demand;
  });
  for_each([&](Item& item) {
    const auto size = static_cast<double>(item.milli);
    item.bonus = std::clamp(item.bonus - bonuses / asked * size, -size / kTemperature - 2 * kLongestStep,
                            kMostBonus * size / kTemperature);
    item.factor = item.milli <= kWhole ? std::exp(item.bonus) : 0;
  });
}

void CardValues::Solve(const Fleet& fleet, const std::vector<Shape>& shapes) {
  TakeItems(shapes);
  Supply supply{.nodes = {0}};
  for (std::uint32_t node = 0; node < fleet.size(); ++node) {
    const Machine& machine = fleet[node];
    const double count = fleet.is_open(node) ? 1 : 0;
    supply.nodes.resize(std::max(supply.nodes.size(), machine.cards().size() + 1));
    supply.nodes[static_cast<std::size_t>(machine.untouched())] += count;
    for (const Card& card : machine.cards()) {
      supply.cards[RoomOn(machine, card) / step_ * step_] += card.untouched() ? 0 : count;
    }
  }
  node_loss_.assign(supply.nodes.size(), 0);
  Value();
  for (int round = 0; round < kRounds && shares_.size() + wholes_.size() > 1; ++round) {
    Flow(supply);
    Adjust();
    Value();
  }
  for (std::size_t level = 0; level <= kWhole; level += step_) {
    const double loss = -kTemperature * std::log(ways_[level]);
    for (std::size_t free = level; free < level + step_ && free <= kWhole; ++free) {
      card_loss_[free] = loss + static_cast<double>(free - level);
    }
  }
}

double CardValues::LossOf(const Machine& machine) const {
  double loss = node_loss_.empty() ? 0 : node_loss_[static_cast<std::size_t>(machine.untouched())];
  if (machine.free_milli() != machine.untouched() * kWhole) {
    for (const Card& card : machine.cards()) {
      loss += card.untouched() ? 0 : card_loss_[RoomOn(machine, card)];
    }
  }
  return loss;
}

}  // namespace unidle::placement
