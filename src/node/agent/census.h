#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/device_sample.h"
#include "node/agent/cgroups.h"
#include "node/agent/kubelet.h"

namespace unidle::node::agent {

// How a job or pod is labelled. A job has only its number.
struct Holder {
  Workload workload;
  PodName pod;
  std::string container;
};

struct Charges {
  std::map<Workload, Holder> holders;
  int unattributed = 0;
};

// Who is on the node at one moment, by what root alone can write.
class Census {
 public:
  // `kubelet_folder` is below the root.
  Census(const Cgroups::Places& places, const std::string& kubelet_folder);

  // Those with a process on the device, and those that it was given to.
  [[nodiscard]] Charges Charge(const DeviceSample& device) const;
  [[nodiscard]] bool IsRunning(const Workload& workload) const { return cgroups_.HasProcesses(workload); }
  [[nodiscard]] std::vector<std::pair<Holder, double>> CpuSeconds() const;
  // Whether a GPU with no holder is known to be no pod's.
  [[nodiscard]] bool knows_grants() const { return kubelet_.grants.has_value(); }

 private:
  [[nodiscard]] std::optional<Holder> Name(const Workload& workload) const;
  [[nodiscard]] std::string ContainerName(const std::string& id) const;
  void AddGrants(const DeviceSample& device, Charges& charges) const;

  Cgroups cgroups_;
  Kubelet kubelet_;
  std::multimap<unsigned int, Workload> jobs_by_minor_;
};

}  // namespace unidle::node::agent
