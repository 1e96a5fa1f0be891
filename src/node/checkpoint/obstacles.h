#pragma once

#include <filesystem>
#include <vector>

#include "model/checkpoint_check.h"
#include "node/checkpoint/cuda.h"
#include "node/checkpoint/holdings.h"

// What is known beforehand to keep a job from being saved. CRIU may still find something else.
namespace unidle::checkpoint {

std::vector<Obstacle> ObstaclesIn(const Holdings& holdings, const CudaUse& cuda);
// For this machine, and unless they are 0 or empty, for that process and that folder. It changes nothing.
CheckpointCheck Check(pid_t pid, const std::filesystem::path& folder);

}  // namespace unidle::checkpoint
