#pragma once

#include <filesystem>
#include <optional>

#include "base/file.h"
#include "node/hook.h"
#include "node/wrap.h"

namespace unidle::node {

// Sent before a probe ends the job. All other messages are parts of the closing summary.
constexpr std::string_view kProbeMessage = "\1";

struct Watch {
  const WrapOptions& options;
  pid_t job = 0;
  std::optional<Hook> hook;
  std::filesystem::path traces;
  std::chrono::steady_clock::time_point began;
};

// Samples the job and keeps its report saved, until an Exit comes over the channel. If the channel closes first, it
// goes on until the job has gone.
void Monitor(Watch& watch, const File& channel);

}  // namespace unidle::node
