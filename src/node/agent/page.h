#pragma once

#include <cstdint>
#include <string>

#include "base/time.h"
#include "node/agent/driver.h"
#include "node/agent/tracker.h"

// Metrics in Prometheus' text format.
namespace unidle::node::agent {

struct Health {
  DriverHealth driver;
  Maybe<Time> last_sample;  // That read any GPU.
  bool is_paused = false;
  std::int64_t write_errors = 0;
};

// The series that dcgm-exporter has. With a time, each line has it and there are no comments.
std::string GpuMetrics(const NodeState& state, const std::string& hostname, Maybe<Time> time = {});
std::string AgentMetrics(const NodeState& state, const Health& health, const std::string& hostname);

}  // namespace unidle::node::agent
