#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace unidle {

struct Obstacle {
  std::string id;
  std::string reason;
  bool is_certain = true;  // Otherwise a save may work, or work with a loss.
};

// Whether a machine, and perhaps one process on it, can be checkpointed with CRIU.
struct CheckpointCheck {
  std::string criu;  // Its version; empty if it cannot be used.
  std::optional<int> pid;
  std::optional<int> processes;
  std::optional<double> host_bytes;
  std::optional<double> gpu_bytes;
  std::vector<Obstacle> obstacles;

  [[nodiscard]] bool CanSave() const { return std::ranges::none_of(obstacles, &Obstacle::is_certain); }
};

}  // namespace unidle
