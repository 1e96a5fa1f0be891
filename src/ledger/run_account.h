#pragma once

#include <cstdint>
#include <vector>

#include "ledger/ledger.h"

namespace unidle {

struct NodeAccount {
  std::uint32_t node = RunUsage::kAnyNode;
  Account hours;
};

// Splits a run's GPU-hours inside the window by node and bucket.
void SplitRun(const History& history, const Ledger& ledger, std::size_t run, std::vector<NodeAccount>& parts);

}  // namespace unidle
