#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace unidle {

// Times count from the beginning of the history that the fault is replayed on.
struct NodeFault {
  std::string node;
  Duration from{};
  Maybe<Duration> to;  // Absent if it was never repaired.
};

// Reads events with node_id, event_time in days, and event_type fault_start or fault_end, as JSON or as a table.
Result<std::vector<NodeFault>> ReadFaults(const std::string& path);

}  // namespace unidle
