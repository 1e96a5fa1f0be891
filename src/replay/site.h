#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/history.h"
#include "placement/machine.h"
#include "replay/scenario.h"

namespace unidle::replay {

// The nodes that a scenario runs on, and the site's rules for them: a history without runs. Its names extend the
// recorded history's, in a copy of their own, so that several replays can run at once.
struct Site {
  History frame;
  std::vector<placement::MachineSpec> specs;  // By node.
  std::vector<std::uint32_t> kind_examples;
  std::vector<std::vector<std::uint32_t>> reserved_nodes;  // By reservation.

  [[nodiscard]] bool IsSpot(std::uint32_t node) const { return node < spot.size() && spot[node]; }
  std::vector<bool> spot;
};

Result<Site> MakeSite(const History& frame, const Scenario& scenario, Notes& notes);

}  // namespace unidle::replay
