#pragma once

#include <cstdint>
#include <vector>

#include "model/history.h"

namespace unidle {

// The runs that each job or pod label of the telemetry names.
class HolderIndex {
 public:
  explicit HolderIndex(const History& history);

  // Sorted.
  [[nodiscard]] const std::vector<std::uint32_t>& RunsOf(std::uint32_t holder) const { return runs_[holder]; }

  [[nodiscard]] bool any_match() const { return any_match_; }

 private:
  std::vector<std::vector<std::uint32_t>> runs_;
  bool any_match_ = false;
};

// Finds the node of each sampled card, and returns the devices of each node. Where no node list exists, the cards
// become the capacity. Where labels show which GPUs a run had, its placement is corrected to them.
std::vector<std::vector<std::uint32_t>> MatchHosts(History& history, const HolderIndex& holders, Notes& notes);

}  // namespace unidle
