#pragma once

#include "formats/records.h"

namespace unidle::kubernetes {

// Turns the kube-state-metrics series that `records` holds into its runs, nodes and outages.
void RebuildFromStateMetrics(Records& records);

}  // namespace unidle::kubernetes
