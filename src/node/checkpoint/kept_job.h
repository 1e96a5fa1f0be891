#pragma once

#include "node/checkpoint/keeper.h"
#include "node/job.h"

namespace unidle::checkpoint {

// Resumes the command from its newest whole image, or starts it if it has none. It is saved with CRIU when it has to
// stop, and at intervals; or, for a warm start, once it is ready.
node::Started StartKept(const std::vector<std::string>& command, const Checkpointing& settings);
node::Started StartKept(Charge charge);

}  // namespace unidle::checkpoint
