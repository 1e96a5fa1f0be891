#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "placement/fleet.h"

namespace unidle::placement {

// Why a gang has no room. The first that applies is given.
enum class Shortage : std::uint8_t {
  kNoSuchNodes,  // It would not fit even if the fleet were empty.
  kNodesDown,
  kGpus,
  kFragmented,  // Enough GPU is free, in pieces that are too small.
  kCpus,        // Or the next, whichever more of the nodes that have the GPUs lack.
  kMemory,
};
constexpr std::array<std::string_view, 6> kShortageNames = {"no_such_nodes", "nodes_down", "gpus_taken",
                                                            "fragmented",    "cpus_taken", "memory_taken"};

// Exact for a single need, and for a gang whose members are apart and of nested sizes.
bool CouldEverFit(const Fleet& fleet, const Gang& gang);
// The same, on the nodes that are open now.
bool CouldFitOpenNodes(const Fleet& fleet, const Gang& gang);
// For a gang that could not be placed. Looks at every node.
Shortage WhyNoRoom(const Fleet& fleet, const Gang& gang);
// The same, where no node outside `nodes` has the GPUs for any member.
Shortage WhyNoRoom(const Fleet& fleet, const Gang& gang, std::span<const std::uint32_t> nodes);

}  // namespace unidle::placement
