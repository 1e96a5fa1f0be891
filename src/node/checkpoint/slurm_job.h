#pragma once

#include <optional>

#include "base/time.h"

// The Slurm job that this process is a part of. Outside one, these do nothing.
namespace unidle::checkpoint {

// As it was when the job started, where Slurm says so. This costs the controller nothing.
std::optional<Time> StatedEndOfJob();
std::optional<Time> AskEndOfJob();
// Has the other tasks of our step save too.
void WarnOtherTasks();
// Waits up to `patience` for the step's other tasks to have saved, since the first to leave may take the rest with it.
// Then one of them requeues the job, unless it was cancelled.
void Requeue(int max_requeues, Duration patience);

}  // namespace unidle::checkpoint
