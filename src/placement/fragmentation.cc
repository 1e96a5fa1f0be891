#include "placement/fragmentation.h"

#include <algorithm>
#include <map>

namespace unidle::placement {

Fragmentation::Fragmentation(const Fleet& fleet, const std::vector<Shape>& shapes) : by_kind_(fleet.kinds().size()) {
  for (std::uint32_t kind = 0; kind < by_kind_.size(); ++kind) {
    std::map<Need, std::map<std::int64_t, double>> families;
    for (const auto& [need, weight] : shapes) {
      if (need.gpus > 0 && fleet.Reaches(need.reach, kind)) {
        families[{.gpus = need.gpus, .milli = need.milli, .mig = need.mig}][need.millicpus] += weight;
      }
    }
    for (const auto& [need, weights] : families) {
      Family family{.need = need, .weight_up_to = {0}};
      for (const auto& [millicpus, weight] : weights) {
        family.millicpus.push_back(millicpus);
        family.weight_up_to.push_back(family.weight_up_to.back() + weight);
      }
      by_kind_[kind].push_back(std::move(family));
    }
  }
}

double Fragmentation::Of(const Machine& machine) const {
  const bool all_or_nothing = machine.free_milli() == machine.untouched() * kWhole;
  double usable = 0;
  for (const Family& family : by_kind_[machine.kind()]) {
    int cards = machine.untouched();
    int milli = cards * kWhole;
    if (family.need.mig != MigShape::kNone || (family.need.milli < kWhole && !all_or_nothing)) {
      cards = milli = 0;
      for (const Card& card : machine.cards()) {
        const int accepts = static_cast<int>(machine.Accepts(card, family.need));
        cards += accepts;
        milli += accepts * card.free;
      }
    }
    if (cards >= family.need.gpus) {
      const auto fed = std::ranges::upper_bound(family.millicpus, machine.millicpus()) - family.millicpus.begin();
      usable += family.weight_up_to[static_cast<std::size_t>(fed)] * milli;
    }
  }
  return machine.free_milli() - usable;
}

}  // namespace unidle::placement
