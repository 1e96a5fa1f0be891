#pragma once

#include "model/history.h"

namespace unidle {

// The share of a card that one unit stands for on this node; 0 where the node cannot tell.
GpuUnits UnitShare(const Node& node, GpuCount unit);

// Ties each run to its nodes, and turns what it holds (devices, shards, MiB) into physical GPUs.
Status PlaceRuns(History& history, Notes& notes);

}  // namespace unidle
