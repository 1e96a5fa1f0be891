#pragma once

#include <optional>
#include <string>

#include "model/notes.h"

namespace unidle {

struct Submitted {
  std::string target;
  std::string name;
  std::string text;  // The script, the manifests or the task.
  std::string id;    // Empty if it was only printed.
  std::optional<int> minutes;
  std::string cluster;  // Slurm's name for it, or the API server's address. Either of these may be unknown.
  std::string context;
};

std::string SubmissionJson(const Submitted& submitted, const Notes& notes);

}  // namespace unidle
