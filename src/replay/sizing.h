#pragma once

#include <string>
#include <vector>

#include "replay/replay.h"

namespace unidle::replay {

struct PoolSize {
  std::string name;  // Its partitions; empty for the whole cluster.
  std::int64_t nodes = 0;
  double gpus = 0;
};

struct Sized {
  History frame;
  std::vector<PoolSize> pools;
};

// Whether the jobs are kept to different nodes, or, where the nodes have no partitions, name different partitions.
bool HasPools(const Workload& workload, const History& frame);

// Finds for each pool the fewest nodes, in the frame's proportions, with which its GPU jobs' mean delay is within the
// target. The search halves an interval, so it supposes that more nodes never make the delay longer.
Result<Sized> SizeForDelay(const Workload& workload, const History& frame, const Scenario& scenario, Duration target);

}  // namespace unidle::replay
