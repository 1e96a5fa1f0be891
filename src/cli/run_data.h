#pragma once

#include <string>
#include <vector>

#include "cli/cache_flags.h"
#include "cli/command.h"
#include "node/wrap.h"

namespace unidle::cli {

// The flags of `unidle run` that move a job's data.
struct DataFlags {
  std::vector<std::string> sources;
  CacheFlags cache;
  std::vector<std::string> drains;
  std::string drain_patience;
  bool drain_no_fetch = false;
  bool drain_deletes = false;
  bool drain_clean = false;

  std::vector<Option> Options();
  // The last thing before the job starts. Stages and fetches, and puts the paths in the command and in our environment.
  Status Apply(node::WrapOptions& options);
};

}  // namespace unidle::cli
