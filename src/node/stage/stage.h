#pragma once

#include <string>
#include <vector>

#include "node/stage/cache.h"
#include "report/stage_report.h"

namespace unidle::node::stage {

struct StageOptions {
  std::string source;  // A folder, a file or an rclone remote.
  Path cache;
  Limits limits;
  std::vector<std::string> excluded;
  std::size_t threads = 1;
};

// The copy is neither changed nor evicted while any process has this descriptor. It is closed on exec.
struct Hold {
  File lock;
  Path set;
};

struct Staged {
  StageSummary summary;
  Hold hold;
};

// Brings the cache's copy of the source up to date, with progress on a terminal. It leaves no thread running.
Result<Staged> Stage(const StageOptions& options);

}  // namespace unidle::node::stage
