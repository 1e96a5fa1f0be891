#pragma once

#include <cstdint>
#include <vector>

#include "model/history.h"

// Accounting gives only the total of a job's GPUs. These work out how they may have been spread over its nodes.
namespace unidle {

// Takes each node with the room that it has, and gives it its GPUs: as evenly as the room allows.
// Returns whether there was room for another spread.
bool SpreadEvenly(GpuUnits gpus, std::vector<std::pair<std::uint32_t, GpuUnits>>& parts);

// Spreads these runs again, within the room that the other runs left them throughout.
void RespreadAroundOthers(std::vector<const Run*> runs, History& history);

}  // namespace unidle
