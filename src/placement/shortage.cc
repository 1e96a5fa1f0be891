#include "placement/shortage.h"

#include <algorithm>
#include <utility>

namespace unidle::placement {
namespace {

// Whether `count_for` finds, for each member, nodes enough for it and for the larger ones before it.
template <typename CountFor>
bool HasNodes(const Gang& gang, CountFor count_for) {
  for (std::size_t i = 0; i < gang.members.size(); ++i) {
    const bool last_of_its_size = i + 1 == gang.members.size() || gang.members[i + 1] != gang.members[i];
    if (last_of_its_size && count_for(gang.members[i]) < (gang.apart ? i + 1 : 1)) {
      return false;
    }
  }
  return true;
}

// How many of the need one empty node takes, counted up to `most`.
std::size_t Copies(Machine machine, const Need& need, std::size_t most) {
  Seat seat{.need = need};
  std::size_t copies = 0;
  for (; copies < most && machine.Fits(need); ++copies) {
    machine.ChooseCards(seat);
    machine.Take(seat);
  }
  return copies;
}

}  // namespace

bool CouldEverFit(const Fleet& fleet, const Gang& gang) {
  const auto places_for = [&](const Need& need) {
    std::size_t places = 0;
    for (const Fleet::Build& build : fleet.builds()) {
      if (fleet.Reaches(need.reach, build.empty.kind()) && build.empty.Fits(need)) {
        places +=
            build.count * (gang.apart || gang.members.size() == 1 ? 1 : Copies(build.empty, need, gang.members.size()));
      }
    }
    return places;
  };
  return HasNodes(gang, [&](const Need& need) {
    const std::size_t places = places_for(need);
    return gang.apart || std::cmp_greater_equal(places, std::ranges::count(gang.members, need)) ? places : 0;
  });
}

Shortage WhyNoRoom(const Fleet& fleet, const Gang& gang) {
  if (!CouldEverFit(fleet, gang)) {
    return Shortage::kNoSuchNodes;
  }
  const auto enough = [&](const auto& suits) {
    return HasNodes(gang, [&](const Need& need) {
      std::size_t count = 0;
      for (const std::uint32_t kind : fleet.KindsIn(need.reach)) {
        for (auto node = fleet.kinds()[kind].begin(); node != fleet.kinds()[kind].end() && count < gang.members.size();
             ++node) {
          count += fleet.is_open(*node) && suits(*node, need) ? 1 : 0;
        }
      }
      return count;
    });
  };
  if (!enough([&](std::uint32_t node, const Need& need) { return fleet.Empty(node).Fits(need); })) {
    return Shortage::kNodesDown;
  }
  if (fleet.FreeMilli(gang.reach()) < gang.gpu_milli()) {
    return Shortage::kGpus;
  }
  if (!enough([&](std::uint32_t node, const Need& need) { return fleet[node].HasGpusFor(need); })) {
    return Shortage::kFragmented;
  }
  if (!enough([&](std::uint32_t node, const Need& need) {
        return fleet[node].HasGpusFor(need) && fleet[node].HasCpusFor(need);
      })) {
    return Shortage::kCpus;
  }
  const bool each_fits = enough([&](std::uint32_t node, const Need& need) { return fleet[node].Fits(need); });
  return each_fits ? Shortage::kFragmented : Shortage::kMemory;
}

}  // namespace unidle::placement
