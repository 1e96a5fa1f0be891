#pragma once

#include <map>
#include <string>
#include <vector>

#include "replay/site.h"
#include "replay/workload.h"
#include "scheduling/decisions.h"

namespace unidle::replay {

// Turns a scenario and the site's limits into the scheduler's settings, and says which of them bear on a job.
class Rules {
 public:
  static Result<Rules> Make(const Workload& workload, const Site& site, const Scenario& scenario, Notes& notes);

  [[nodiscard]] const scheduling::Config& config() const { return config_; }
  // In gigabytes a second; 0 for a job that takes none.
  struct Flows {
    double storage = 0;
    double network = 0;
  };
  // Leaves the gang to the caller.
  [[nodiscard]] scheduling::Request RequestFor(const Task& task, GpuUnits gpus, Flows flows) const;
  // Why a job can never start, as a phrase.
  [[nodiscard]] std::string Phrase(const scheduling::Refusal& refusal) const;

 private:
  Rules(const Workload& workload, const Site& site, const Scenario& scenario)
      : workload_(&workload), site_(&site), scenario_(&scenario) {}

  Status AddQueues(Notes& notes);
  scheduling::QueueId AddQueue(const scheduling::QueueSpec& spec, std::string name);
  std::uint32_t AddCap(scheduling::Cap cap, std::string name);
  void AddQuotaCaps(const Run& run);
  [[nodiscard]] scheduling::QueueId ListedQueueOf(const Run& run) const;
  [[nodiscard]] Name SharerOf(const Run& run) const;
  [[nodiscard]] int PriorityOf(const Run& run) const;

  const Workload* workload_;
  const Site* site_;
  const Scenario* scenario_;
  scheduling::Config config_;
  std::vector<std::string> queue_names_;
  std::vector<std::string> cap_names_;
  std::map<Name, scheduling::QueueId> queue_of_member_;
  scheduling::QueueId default_queue_ = scheduling::kRootQueue;
  std::map<std::pair<scheduling::QueueId, Name>, scheduling::QueueId> queue_of_sharer_;
  std::map<std::tuple<std::size_t, Name, bool>, std::uint32_t> quota_caps_;  // By quota, owner, and whether on GPUs.
  std::map<Name, int> priority_of_;
  std::map<Kind, int> priority_of_kind_;
  std::uint32_t storage_cap_ = 0;
  std::uint32_t network_cap_ = 0;
};

placement::Policy PlacementOf(const Workload& workload, const Scenario& scenario);

// Whether the job can be stopped and taken up again. A server or a person's session cannot.
inline bool IsBatch(const Run& run) { return run.kind != Kind::kServing && run.kind != Kind::kInteractive; }

}  // namespace unidle::replay
