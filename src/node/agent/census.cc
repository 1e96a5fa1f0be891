#include "node/agent/census.h"

#include <algorithm>

namespace unidle::node::agent {

Census::Census(const Cgroups::Places& places, const std::string& kubelet_folder)
    : cgroups_(places), kubelet_(Kubelet::Read(places.root + "/var/log", places.root + kubelet_folder)) {
  for (const Workload& workload : cgroups_.workloads()) {
    for (const unsigned int minor : cgroups_.AllowedGpus(workload)) {
      jobs_by_minor_.emplace(minor, workload);
    }
  }
}

std::optional<Holder> Census::Name(const Workload& workload) const {
  if (!workload.is_pod) {
    return Holder{workload};
  }
  const auto pod = kubelet_.pods.find(workload.id);
  return pod == kubelet_.pods.end() ? std::nullopt : std::optional(Holder{workload, pod->second});
}

std::string Census::ContainerName(const std::string& id) const {
  const auto found = kubelet_.containers.find(id);
  return found == kubelet_.containers.end() ? "" : found->second;
}

// An init container and the one after it are given the same device, so the one that runs is named.
void Census::AddGrants(const DeviceSample& device, Charges& charges) const {
  std::map<Workload, std::set<std::string>> granted;
  if (kubelet_.grants) {
    for (const Grant& grant : *kubelet_.grants) {
      if (grant.IsOf(device)) {
        granted[{true, grant.pod_uid}].insert(grant.container);
      }
    }
  }
  for (const auto& [pod, containers] : granted) {
    const std::optional<Holder> named = Name(pod);
    if (!named || (!charges.holders.contains(pod) && !IsRunning(pod))) {
      continue;
    }
    Holder& holder = charges.holders.try_emplace(pod, *named).first->second;
    if (!holder.container.empty()) {
      continue;
    }
    holder.container = *containers.begin();
    for (const std::string& id : containers.size() > 1 ? cgroups_.ContainerIds(pod) : std::vector<std::string>()) {
      holder.container = containers.contains(ContainerName(id)) ? ContainerName(id) : holder.container;
    }
  }
}

Charges Census::Charge(const DeviceSample& device) const {
  Charges charges;
  for (const std::uint32_t pid : device.processes) {
    if (pid == 0) {
      break;
    }
    const std::optional<Membership> member = cgroups_.Of(pid);
    const std::optional<Holder> named = member ? Name(member->workload) : std::nullopt;
    if (!named) {
      ++charges.unattributed;
      continue;
    }
    // A pod has one series however many of its containers share the device, so that sums over pods hold.
    std::string& container = charges.holders.try_emplace(member->workload, *named).first->second.container;
    const std::string name = ContainerName(member->container_id);
    container = container.empty() || (!name.empty() && name < container) ? name : container;
  }
  AddGrants(device, charges);
  if (device.minor && !device.instance) {
    for (auto [job, end] = jobs_by_minor_.equal_range(*device.minor); job != end; ++job) {
      if (IsRunning(job->second)) {
        charges.holders.try_emplace(job->second, Holder{job->second});
      }
    }
  }
  return charges;
}

std::vector<std::pair<Holder, double>> Census::CpuSeconds() const {
  std::vector<std::pair<Holder, double>> all;
  for (const Workload& workload : cgroups_.workloads()) {
    const std::optional<Holder> named = Name(workload);
    if (const std::optional<double> seconds = named ? cgroups_.CpuSeconds(workload) : std::nullopt) {
      all.emplace_back(*named, *seconds);
    }
  }
  return all;
}

}  // namespace unidle::node::agent
