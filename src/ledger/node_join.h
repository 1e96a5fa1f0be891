#pragma once

#include <cstdint>
#include <vector>

#include "ledger/hosts.h"
#include "ledger/usage.h"

namespace unidle {

// Gives each sample to the run that held its GPU: by job or pod label, else by GPU index or UUID, else by node where
// only one reading is possible. Works one node at a time, so that memory does not follow the number of samples.
void JoinTelemetry(History& history, const std::vector<std::vector<std::uint32_t>>& devices_on,
                   const HolderIndex& holders, const Bins& bins, const RunFilter& selected, Usage& usage, Notes& notes);

}  // namespace unidle
