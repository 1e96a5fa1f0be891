#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "placement/mig.h"

namespace unidle::placement {

constexpr int kWhole = 1000;  // A card, in thousandths.

// Names a set of node kinds in a Fleet.
using ReachId = std::uint32_t;
constexpr ReachId kEverywhere = 0;

// What one pod, or one job's part, asks of a single node.
struct Need {
  std::int64_t millicpus = 0;
  std::int64_t memory_mib = 0;
  int gpus = 0;   // Distinct cards; 1 for a MIG instance.
  int milli = 0;  // Of each card.
  MigShape mig = MigShape::kNone;
  ReachId reach = kEverywhere;
  bool sole = false;        // It shares its node with nothing.
  std::uint32_t terms = 0;  // What else it asks, by a number that the fleet's Conditions know. 0 is nothing.

  [[nodiscard]] constexpr std::int64_t gpu_milli() const { return std::int64_t{gpus} * milli; }
  [[nodiscard]] constexpr bool shares_card() const { return gpus > 0 && (milli < kWhole || mig != MigShape::kNone); }
  auto operator<=>(const Need&) const = default;
};

// Needs that are met together or not at all.
struct Gang {
  std::vector<Need> members;  // Largest first, with equal ones side by side.
  bool apart = false;         // Each on a node of its own, as the parts of a Slurm job are.
  // Names the Conditions' domains that it keeps to one of, in place of a rack; if it is confined, it has to.
  std::uint32_t level = 0;
  bool confined = false;
  std::int64_t uncarded_milli = 0;  // GPU that the Conditions hand out, and that counts in a queue all the same.

  [[nodiscard]] std::int64_t gpu_milli() const {
    std::int64_t sum = 0;
    for (const Need& member : members) {
      sum += member.gpu_milli();
    }
    return sum;
  }
  // A reach that holds every member's.
  [[nodiscard]] ReachId reach() const {
    const auto agrees = [&](const Need& member) { return member.reach == members[0].reach; };
    return std::ranges::all_of(members, agrees) ? members[0].reach : kEverywhere;
  }
  auto operator<=>(const Gang&) const = default;
};

// Where a need was met.
struct Seat {
  std::uint32_t node = 0;
  Need need;
  std::vector<std::uint16_t> cards;
  std::uint8_t slots = 0;   // The memory slots of a MIG instance, as bits.
  std::uint32_t picks = 0;  // The devices and volumes that the Conditions chose.

  bool operator==(const Seat&) const = default;
};

}  // namespace unidle::placement
