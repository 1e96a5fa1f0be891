#pragma once

#include <vector>

#include "ledger/ledger.h"
#include "model/finding.h"

namespace unidle {

// The kinds of waste that are large enough to act on, largest first. docs/findings.md gives the rules.
std::vector<Finding> FindWaste(const History& history, const Ledger& ledger);

}  // namespace unidle
