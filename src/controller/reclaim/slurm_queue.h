#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "controller/reclaim/job.h"

// Slurm's queue, as reclaim sees it.
namespace unidle::reclaim {

struct SlurmNode {
  std::vector<std::string> names;
  std::vector<std::string> partitions;
  std::vector<std::string> gpu_types;
  int cards = 0;
  double shard_share = 0;
  double mps_share = 0;
};
using SlurmNodes = std::map<std::string, SlurmNode>;

// Runs one of Slurm's commands, without the user's defaults for it.
Result<std::string> RunSlurm(std::vector<std::string> arguments);
using SlurmRunner = std::function<Result<std::string>(std::vector<std::string>)>;

Result<SlurmNodes> ListSlurmNodes(const SlurmRunner& run = RunSlurm);
// With `only`, other jobs may be left out.
Result<Listing> ListSlurmJobs(const SlurmNodes& nodes, const Job* only, const SlurmRunner& run = RunSlurm);

}  // namespace unidle::reclaim
