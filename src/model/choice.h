#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace unidle {

// One option of a saved plan: all that is needed to ask for its hardware.
struct Choice {
  std::string gpu;       // As the GPU table names it.
  std::string gpu_name;  // As its offer does; may be empty.
  std::string provider;
  std::string instance;
  std::string region;
  std::string partition;
  bool spot = false;
  bool fits = true;
  bool has_margin = true;
  bool serves = false;
  bool is_confined = false;  // The plan had a limit on regions.
  int nodes = 1;
  int gpus_per_node = 1;
  int cpus_per_node = 1;
  double host_bytes_per_node = 0;
  std::optional<double> slowest_s;
  std::vector<std::pair<std::string, std::string>> environment;  // The layout, and the allocator's settings.
  std::vector<std::string> command;                              // Of a dry run.
  bool spawns_ranks = false;                                     // That command starts its own.
};

}  // namespace unidle
