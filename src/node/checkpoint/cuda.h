#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/checkpoint/holdings.h"
#include "node/checkpoint/manifest.h"

// GPU state, through NVIDIA's cuda-checkpoint: $UNIDLE_CUDA_CHECKPOINT, or else the one on PATH. A process goes from
// running to locked to checkpointed, which moves its GPU memory into its own, and back the same way.
namespace unidle::checkpoint {

struct CudaUse {
  std::vector<pid_t> pids;
  std::string driver;
  std::vector<Gpu> gpus;        // Those that the job can see.
  std::optional<double> bytes;  // Of GPU memory.
};

// Fails if the job uses a GPU whose state cannot be saved here.
// `has_our_gpus` is for a job that we started or resumed, whose own variables may be those of another machine.
Result<CudaUse> FindCudaUse(const Holdings& holdings, bool has_our_gpus);
// On failure some processes may be left part-way, so resume them all the same.
Status SuspendCuda(const std::vector<pid_t>& pids);
// From whatever state each is in. The processes must not be stopped, since a thread of theirs does the work.
Status ResumeCuda(const std::vector<pid_t>& pids, const std::string& device_map = "");
// What ResumeCuda needs to put a job that was saved there on the GPUs here, or why it cannot.
Result<std::string> DeviceMapFrom(const Machine& saved);

}  // namespace unidle::checkpoint
