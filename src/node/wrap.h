#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "model/checkpointing.h"
#include "model/notes.h"
#include "model/price.h"
#include "profile/efficiency.h"

namespace unidle::node {

struct WrapOptions {
  std::vector<std::string> command;
  std::filesystem::path report;  // Empty for a new file in ./unidle-runs.
  std::filesystem::path page;
  bool hook = true;
  bool trace = false;
  int trace_after = 10;
  int trace_steps = 5;
  bool probe = false;
  std::optional<Duration> probe_time;
  bool quiet = false;
  bool colour = false;
  Checkpointing checkpointing;
  profile::StatedWork work;
  PriceList prices;
  Notes notes;
  // Called once the job has ended or could not start, with all signals blocked, and before the job is requeued. If it
  // fails, a job that succeeded exits with 1.
  std::function<Status()> finish;
};

// Runs the command and ends this process as it ended. This process only passes signals on; a helper does the measuring
// and the writing, and the job outlives any fault of it.
[[noreturn]] void Wrap(WrapOptions options);

}  // namespace unidle::node
