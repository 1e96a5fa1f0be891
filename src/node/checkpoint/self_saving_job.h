#pragma once

#include "node/job.h"

namespace unidle::checkpoint {

// Turns each reason to stop into the job's own signal, waits for its save, and has it requeued. It needs no privilege.
std::unique_ptr<node::Job> SelfSaving(node::Child child, const Checkpointing& settings);

}  // namespace unidle::checkpoint
