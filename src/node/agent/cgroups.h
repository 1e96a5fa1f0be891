#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace unidle::node::agent {

// A Slurm job, by its raw number, or a pod, by its UID.
struct Workload {
  bool is_pod = false;
  std::string id;

  auto operator<=>(const Workload&) const = default;
};

struct Membership {
  Workload workload;
  std::string container_id;
};

// The jobs and pods of the node at one moment. They are looked for only where Slurm and the kubelet make them, in
// folders that root alone can write, and all that lies below one is its own. So no name that a user picks counts.
class Cgroups {
 public:
  struct Places {
    std::string root;                   // Of the file system, with no closing slash.
    std::vector<std::string> prefixes;  // Further cgroups under which Slurm's and the kubelet's may lie.
    std::string hostname;               // Picks one, where several slurmd share the machine.
  };

  explicit Cgroups(const Places& places);

  [[nodiscard]] std::set<Workload> workloads() const;
  [[nodiscard]] std::optional<Membership> Of(std::uint32_t pid) const;
  // A cgroup can be left behind, empty.
  [[nodiscard]] bool HasProcesses(const Workload& workload) const;
  [[nodiscard]] std::optional<double> CpuSeconds(const Workload& workload) const;
  [[nodiscard]] std::vector<std::string> ContainerIds(const Workload& pod) const;
  // The minor numbers that a job's list of devices names. Only cgroup v1 has one, and only under a parent that denies
  // by default does it name any.
  [[nodiscard]] std::set<unsigned int> AllowedGpus(const Workload& job) const;

 private:
  struct Folder {
    std::string_view controller;  // Empty for v2.
    std::string path;             // In the file system.
  };

  [[nodiscard]] std::string Mount(std::string_view controller) const;
  [[nodiscard]] const std::vector<Folder>& Folders(const Workload& workload) const;
  void Add(const Workload& workload, std::string_view controller, const std::string& cgroup);
  void FindJobsV1(std::string_view controller, const std::string& prefix);
  void FindJobsV2(const std::string& prefix);
  void FindPods(std::string_view controller, const std::string& parent, bool has_classes);
  [[nodiscard]] std::string JobNumberOf(const std::string& folder) const;

  Places places_;
  std::map<Workload, std::vector<Folder>> folders_;
  std::map<std::string, Workload, std::less<>> by_cgroup_;
};

}  // namespace unidle::node::agent
