#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "model/checkpointing.h"

namespace unidle::cli {

constexpr int kMostImages = 1000;

// How `run` saves a job. `submit` takes the same flags, and passes them on.
struct CheckpointFlags {
  std::string signal, wait, done, spot, max_requeues;
  std::string folder, every, mtbf, keep, warm_start;
  bool criu = false;

  std::vector<Option> Options();
  Result<Checkpointing> Settings();
};

}  // namespace unidle::cli
