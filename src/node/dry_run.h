#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "model/recording.h"

namespace unidle::node {

// Runs a training command with the recorder in its Python and no GPU in sight, and ends all its processes afterwards.
// Its output is shown only if it fails.
Result<Recording> RecordDryRun(const std::vector<std::string>& command, int steps, Duration timeout);

}  // namespace unidle::node
