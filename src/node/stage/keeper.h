#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "node/helper.h"
#include "node/stage/drain.h"
#include "node/stage/stage.h"

namespace unidle::node::stage {

// Looks after a job's data from a process beside it: holds its staged sets and runs its drains. If this process is
// killed, that one goes on until the job has ended.
class Keeper {
 public:
  void Add(Hold hold) { holds_.push_back(std::move(hold)); }
  Status Add(Route route, const DrainOptions& options);
  // The job is whatever child this process has next.
  Status Start();
  // Once the job has ended, with all signals blocked. Returns when its files are safe, or cannot be made so.
  Status Finish();

 private:
  void Serve(const File& channel, pid_t wrapper);
  Status Conclude(const Say& say);

  std::vector<Hold> holds_;
  std::vector<Drain> drains_;
  std::vector<File> presences_;  // One for each drain.
  std::optional<Helper> helper_;
};

// Keeps the hold, from a process that outlives this one, for as long as another process runs.
Status HoldWhileRunning(Hold hold, pid_t pid);

}  // namespace unidle::node::stage
