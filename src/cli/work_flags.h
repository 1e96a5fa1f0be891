#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "profile/efficiency.h"

namespace unidle::cli {

// What `profile` and `run` can be told of a step's work and of the GPU.
struct WorkFlags {
  std::string flops;
  std::string bytes;
  std::string parameters;
  std::string tokens;
  std::string gpu;
  std::string peak_tflops;
  std::string peak_bandwidth;
  bool inference = false;

  std::vector<Option> Options();
  [[nodiscard]] Result<profile::StatedWork> Work() const;
};

}  // namespace unidle::cli
