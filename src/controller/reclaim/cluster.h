#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "controller/reclaim/job.h"
#include "controller/reclaim/notice.h"

namespace unidle::reclaim {

struct Effect {
  enum class State : std::uint8_t { kDone, kRefused, kUnknown };

  State state = State::kUnknown;
  std::string problem;
};

// Slurm or Kubernetes. Only Post, Send and Stop change anything.
class Cluster {
 public:
  Cluster() = default;
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  virtual ~Cluster() = default;

  virtual Result<Listing> List() = 0;
  // After List: a smaller listing that has the job if it is still there, and may lack those that wait.
  virtual Result<Listing> ListAround(const Job& job) = 0;
  // The one that the job asked to get before it is ended.
  virtual Result<std::optional<Signal>> SignalOf(const Job& job) = 0;
  // Why the cluster would not let it be stopped now; empty if it would.
  virtual Result<std::string> Objection(const Job& job) = 0;

  // Puts the notice on the job, or takes a warning off it. To do that twice is to do it once.
  virtual Status Post(const Job& job, const Notice& notice) = 0;
  virtual Status Send(const Job& job, const Signal& signal) = 0;
  virtual Effect Stop(const Job& job, Action action) = 0;
};

std::unique_ptr<Cluster> SlurmCluster();
Result<std::unique_ptr<Cluster>> KubernetesCluster(const std::string& kubeconfig, const std::string& context);

}  // namespace unidle::reclaim
