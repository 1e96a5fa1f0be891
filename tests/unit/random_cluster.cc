#include "random_cluster.h"

#include <algorithm>
#include <set>

namespace unidle::placement::testing {
namespace {

template <typename T>
T Pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.Below(choices.size())];
}

std::string FindExcessOnCard(const Fleet& fleet, std::uint32_t node, std::uint16_t card, std::span<const Seat> seats) {
  int milli = 0;
  unsigned slots = 0;
  bool plain = false;
  for (const Seat& seat : seats) {
    if (seat.node != node || std::ranges::count(seat.cards, card) == 0) {
      continue;
    }
    const bool is_instance = seat.need.mig != MigShape::kNone;
    if ((slots & seat.slots) != 0 ||
        (is_instance && std::ranges::count(RuleOf(seat.need.mig).places, seat.slots) == 0)) {
      return "MIG slots";
    }
    milli += seat.need.milli;
    slots |= seat.slots;
    plain |= !is_instance;
  }
  if (plain && (slots != 0 || fleet[node].cards()[card].mig_only)) {
    return "a card in two modes";
  }
  return milli > kWhole || fleet[node].cards()[card].free != kWhole - milli ? "GPU" : "";
}

}  // namespace

Fleet RandomFleet(Random& random) {
  std::vector<MachineSpec> specs(2 + random.Below(11));
  for (std::uint32_t i = 0; i < specs.size(); ++i) {
    specs[i] = {Pick(random, {16'000, 64'000}), Pick(random, {100, 400}), Pick(random, {1, 4, 4, 8}), i % 2, i / 4};
    specs[i].mig_slices = i % 2 == 0 ? 0 : 7;
    specs[i].mig_only = i % 2 == 0 ? 0 : Pick(random, {0, 0, 1});
  }
  Fleet fleet(std::move(specs));
  fleet.Reach({0});
  fleet.Reach({1});
  return fleet;
}

Need RandomNeed(Random& random, const Fleet& fleet) {
  Need need{Pick(random, {0, 3000, 9000}), Pick(random, {0, 20, 70}), Pick(random, {0, 1, 1, 1, 1, 2, 4})};
  need.milli = need.gpus == 0 ? 0 : Pick(random, {130, 470, 810, kWhole, kWhole, kWhole});
  need.reach = static_cast<ReachId>(Pick(random, {0, 0, 1}) * (1 + random.Below(fleet.kinds().size())));
  need.sole = random.Below(20) == 0;
  if (need.gpus == 1 && random.Below(4) == 0) {
    need.mig = ShapesOfCard(7)[random.Below(ShapesOfCard(7).size())];
    need.milli = RuleOf(need.mig).milli();
  }
  return need;
}

std::string FindExcess(const Fleet& fleet, std::span<const Seat> seats) {
  for (std::uint32_t node = 0; node < fleet.size(); ++node) {
    MachineSpec left = fleet.spec(node);
    for (const Seat& seat : seats) {
      if (seat.node != node) {
        continue;
      }
      left.millicpus -= seat.need.millicpus;
      left.memory_mib -= seat.need.memory_mib;
      if (std::ssize(std::set(seat.cards.begin(), seat.cards.end())) != seat.need.gpus ||
          !fleet.Reaches(seat.need.reach, left.kind) ||
          (seat.need.sole && std::ranges::count(seats, node, &Seat::node) > 1)) {
        return "a seat that is not what was asked";
      }
    }
    if (left.millicpus < 0 || left.memory_mib < 0 || left.millicpus != fleet[node].millicpus()) {
      return "CPUs or memory";
    }
    for (int card = 0; card < left.gpus; ++card) {
      if (std::string excess = FindExcessOnCard(fleet, node, static_cast<std::uint16_t>(card), seats);
          !excess.empty()) {
        return excess;
      }
    }
  }
  return "";
}

}  // namespace unidle::placement::testing
