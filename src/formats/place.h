#pragma once

#include "model/history.h"

namespace unidle {

// Ties each run to its nodes, and turns what it holds (devices, shards, MiB) into physical GPUs.
Status PlaceRuns(History& history, Notes& notes);

}  // namespace unidle
