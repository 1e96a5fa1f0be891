#include "placement/shortage.h"

#include <algorithm>
#include <numeric>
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

bool FitsWhenEmpty(const Fleet& fleet, const Gang& gang, std::size_t Fleet::Build::* count) {
  std::int64_t milli = 0;
  for (const Fleet::Build& build : fleet.builds()) {
    milli += fleet.Reaches(gang.reach(), build.empty.kind())
                 ? static_cast<std::int64_t>(build.*count) * build.empty.free_milli()
                 : 0;
  }
  const bool one_each = gang.apart || gang.members.size() == 1;
  return milli >= gang.gpu_milli() && HasNodes(gang, [&](const Need& need) {
           std::size_t places = 0;
           for (const Fleet::Build& build : fleet.builds()) {
             if (fleet.Reaches(need.reach, build.empty.kind()) && build.empty.Fits(need)) {
               places += build.*count * (one_each ? 1 : Copies(build.empty, need, gang.members.size()));
             }
           }
           return gang.apart || std::cmp_greater_equal(places, std::ranges::count(gang.members, need)) ? places : 0;
         });
}

bool Offers(const Fleet& fleet, std::uint32_t node, const Need& need) {
  return fleet.is_open(node) && fleet.Reaches(need.reach, fleet[node].kind()) && fleet[node].HasGpusFor(need);
}

// Of the nodes that have the GPUs for the need, whether as many lack CPUs as lack memory.
bool LacksCpusMost(const Fleet& fleet, const Need& need, std::span<const std::uint32_t> nodes) {
  std::int64_t balance = 0;
  for (const std::uint32_t node : nodes) {
    if (const Machine& machine = fleet[node]; Offers(fleet, node, need)) {
      balance += static_cast<int>(!machine.HasCpusFor(need)) - static_cast<int>(machine.memory_mib() < need.memory_mib);
    }
  }
  return balance >= 0;
}

}  // namespace

bool CouldEverFit(const Fleet& fleet, const Gang& gang) { return FitsWhenEmpty(fleet, gang, &Fleet::Build::count); }

bool CouldFitOpenNodes(const Fleet& fleet, const Gang& gang) { return FitsWhenEmpty(fleet, gang, &Fleet::Build::open); }

Shortage WhyNoRoom(const Fleet& fleet, const Gang& gang) {
  std::vector<std::uint32_t> nodes(fleet.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return WhyNoRoom(fleet, gang, nodes);
}

Shortage WhyNoRoom(const Fleet& fleet, const Gang& gang, std::span<const std::uint32_t> nodes) {
  if (!CouldEverFit(fleet, gang)) {
    return Shortage::kNoSuchNodes;
  }
  if (!CouldFitOpenNodes(fleet, gang)) {
    return Shortage::kNodesDown;
  }
  if (fleet.FreeMilli(gang.reach()) < gang.gpu_milli()) {
    return Shortage::kGpus;
  }
  const auto enough = [&](const auto& suits) {
    return HasNodes(gang, [&](const Need& need) {
      return static_cast<std::size_t>(
          std::ranges::count_if(nodes, [&](std::uint32_t node) { return suits(node, need); }));
    });
  };
  if (!enough([&](std::uint32_t node, const Need& need) { return Offers(fleet, node, need); }) ||
      enough([&](std::uint32_t node, const Need& need) { return fleet.Fits(node, need); })) {
    return Shortage::kFragmented;
  }
  return LacksCpusMost(fleet, gang.members[0], nodes) ? Shortage::kCpus : Shortage::kMemory;
}

}  // namespace unidle::placement
