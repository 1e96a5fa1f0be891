#include "node/agent/cgroups.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "node/agent/system_files.h"

namespace unidle::node::agent {
namespace {

constexpr std::string_view kScope = "slurmstepd.scope";

bool IsHex(char c) { return IsDigit(c) || (c >= 'a' && c <= 'f'); }

std::string_view NumberAfter(std::string_view prefix, std::string_view name) {
  return name.starts_with(prefix) && AllDigits(name.substr(prefix.size())) ? name.substr(prefix.size()) : "";
}

// From "podUID", or systemd's "kubepods-burstable-podUID.slice", which has underscores for dashes.
std::string PodUid(std::string_view name) {
  if (name.ends_with(".slice")) {
    name.remove_suffix(6);
    name.remove_prefix(name.rfind('-') + 1);
  }
  std::string uid(name.starts_with("pod") ? name.substr(3) : "");
  std::ranges::replace(uid, '_', '-');
  return uid.size() >= 32 && std::ranges::all_of(uid, [](char c) { return IsHex(c) || c == '-'; }) ? uid : "";
}

// From "ID", "crio-ID" or "cri-containerd-ID.scope".
std::string ContainerId(std::string_view name) {
  name = Cut(name, '.').first;
  name.remove_prefix(name.rfind('-') + 1);
  return std::string(name.size() == 64 && std::ranges::all_of(name, IsHex) ? name : "");
}

// The value on the line that starts with `key`.
std::optional<std::int64_t> ValueOf(const std::optional<std::string>& text, std::string_view key) {
  for (const std::string_view line : Split(text ? std::string_view(*text) : "", '\n')) {
    if (const auto words = SplitWords(line); words.size() >= 2 && words[0] == key) {
      return ParseInteger(words[1]);
    }
  }
  return std::nullopt;
}

// A user can make any number of folders in a job, so the search is cut short, and then assumes that there are some.
bool IsPopulatedV1(const std::string& folder) {
  std::vector<std::string> folders{folder};
  for (std::size_t i = 0; i < folders.size(); ++i) {
    if (i == 64 || !Trim(ReadIfThere(folders[i] + "/cgroup.procs").value_or("")).empty()) {
      return true;
    }
    for (const std::string& name : FoldersOf(folders[i])) {
      folders.push_back(fmt::format("{}/{}", folders[i], name));
    }
  }
  return false;
}

void KeepOnlyIfThere(std::vector<std::string>& names, const std::string& own) {
  if (std::ranges::count(names, own) > 0) {
    names = {own};
  }
}

}  // namespace

Cgroups::Cgroups(const Places& places) : places_(places) {
  const bool is_v2 = Exists(Mount("") + "/cgroup.controllers");
  std::set<std::string> prefixes(places.prefixes.begin(), places.prefixes.end());
  prefixes.insert("");
  std::set<std::string> pod_prefixes = prefixes;
  for (const std::string& prefix : prefixes) {
    // These two are kind's.
    pod_prefixes.insert({prefix + "/kubelet", prefix + "/kubelet.slice"});
    if (is_v2) {
      FindJobsV2(prefix);
      continue;
    }
    for (const std::string_view controller : {"freezer", "cpuacct", "devices", "cpuset", "memory"}) {
      FindJobsV1(controller, prefix);
    }
  }
  const std::string_view controller = is_v2 ? "" : "cpuacct";
  for (const std::string& prefix : pod_prefixes) {
    for (const std::string& name : FoldersOf(Mount(controller) + prefix)) {
      if (name == "kubepods" || name == "kubepods.slice" || name.ends_with("-kubepods.slice")) {
        FindPods(controller, fmt::format("{}/{}", prefix, name), true);
      }
    }
  }
}

std::string Cgroups::Mount(std::string_view controller) const {
  return fmt::format("{}/sys/fs/cgroup{}{}", places_.root, controller.empty() ? "" : "/", controller);
}

void Cgroups::Add(const Workload& workload, std::string_view controller, const std::string& cgroup) {
  if (!workload.id.empty()) {
    folders_[workload].push_back({controller, Mount(controller) + cgroup});
    by_cgroup_[cgroup] = workload;
  }
}

// slurm[_NODE]/uid_N/job_N
void Cgroups::FindJobsV1(std::string_view controller, const std::string& prefix) {
  const std::string mount = Mount(controller);
  std::vector<std::string> tops = FoldersOf(mount + prefix);
  std::erase_if(tops, [](const std::string& name) { return name != "slurm" && !name.starts_with("slurm_"); });
  KeepOnlyIfThere(tops, "slurm_" + places_.hostname);
  for (const std::string& top : tops) {
    for (const std::string& user : FoldersOf(fmt::format("{}{}/{}", mount, prefix, top))) {
      const std::string parent = fmt::format("{}/{}/{}", prefix, top, user);
      for (const std::string& job :
           NumberAfter("uid_", user).empty() ? std::vector<std::string>() : FoldersOf(mount + parent)) {
        Add({false, std::string(NumberAfter("job_", job))}, controller, fmt::format("{}/{}", parent, job));
      }
    }
  }
}

// system.slice/[NODE_]slurmstepd.scope/job_N, or since Slurm 26.05 a SLUID in place of job_N.
void Cgroups::FindJobsV2(const std::string& prefix) {
  const std::string mount = Mount("");
  for (const std::string& slice : {prefix + "/system.slice", prefix}) {
    std::vector<std::string> scopes = FoldersOf(mount + slice);
    std::erase_if(scopes, [](const std::string& name) { return !name.ends_with(kScope); });
    KeepOnlyIfThere(scopes, fmt::format("{}_{}", places_.hostname, kScope));
    for (const std::string& scope : scopes) {
      for (const std::string& job : FoldersOf(fmt::format("{}{}/{}", mount, slice, scope))) {
        const std::string cgroup = fmt::format("{}/{}/{}", slice, scope, job);
        const bool is_sluid = job.starts_with('s') && job != "system";
        Add({false, is_sluid ? JobNumberOf(mount + cgroup) : std::string(NumberAfter("job_", job))}, "", cgroup);
      }
    }
  }
}

// Each step's slurmstepd runs as root in a cgroup of its own, and is titled "slurmstepd: [JOB.STEP]".
std::string Cgroups::JobNumberOf(const std::string& folder) const {
  for (const std::string& step : FoldersOf(folder)) {
    const std::string pids = ReadIfThere(fmt::format("{}/{}/slurm/cgroup.procs", folder, step)).value_or("");
    for (const std::string_view pid : SplitWords(pids)) {
      const std::string process = fmt::format("{}/proc/{}", places_.root, pid);
      if (ValueOf(ReadIfThere(process + "/status"), "Uid:") != 0) {
        continue;
      }
      const std::string title = ReadIfThere(process + "/cmdline").value_or("");
      if (const auto number = NumberAfter("slurmstepd: [", Cut(title, '.').first); !number.empty()) {
        return std::string(number);
      }
    }
  }
  return {};
}

// Guaranteed pods lie at the top, and the others in a folder for their class.
void Cgroups::FindPods(std::string_view controller, const std::string& parent, bool has_classes) {
  for (const std::string& name : FoldersOf(Mount(controller) + parent)) {
    const std::string cgroup = fmt::format("{}/{}", parent, name);
    if (const std::string uid = PodUid(name); !uid.empty()) {
      Add({true, uid}, controller, cgroup);
    } else if (has_classes && ContainsAny(name, {"burstable", "besteffort"})) {
      FindPods(controller, cgroup, false);
    }
  }
}

std::set<Workload> Cgroups::workloads() const {
  std::set<Workload> all;
  for (const auto& [workload, folders] : folders_) {
    all.insert(workload);
  }
  return all;
}

const std::vector<Cgroups::Folder>& Cgroups::Folders(const Workload& workload) const {
  static const std::vector<Folder> kNone;
  const auto found = folders_.find(workload);
  return found == folders_.end() ? kNone : found->second;
}

std::optional<Membership> Cgroups::Of(std::uint32_t pid) const {
  const std::string text = ReadIfThere(fmt::format("{}/proc/{}/cgroup", places_.root, pid)).value_or("");
  std::optional<Membership> found;
  for (const std::string_view line : Split(text, '\n')) {
    const auto [controllers, path] = Cut(Cut(line, ':').second, ':');
    // Anyone with a user namespace can mount a named hierarchy.
    for (std::size_t end = 0; !controllers.contains("name=") && end < path.size();) {
      end = std::min(path.find('/', end + 1), path.size());
      const auto entry = by_cgroup_.find(path.substr(0, end));
      if (entry == by_cgroup_.end()) {
        continue;
      }
      if (found && found->workload != entry->second) {
        return std::nullopt;
      }
      const std::string_view below = Cut(Cut(path.substr(end), '/').second, '/').first;
      found = found.value_or(Membership{entry->second, entry->second.is_pod ? ContainerId(below) : ""});
      break;
    }
  }
  return found;
}

bool Cgroups::HasProcesses(const Workload& workload) const {
  return std::ranges::any_of(Folders(workload), [](const Folder& folder) {
    return folder.controller.empty() ? ValueOf(ReadIfThere(folder.path + "/cgroup.events"), "populated") == 1
                                     : IsPopulatedV1(folder.path);
  });
}

std::optional<double> Cgroups::CpuSeconds(const Workload& workload) const {
  std::optional<double> seconds;
  for (const Folder& folder : Folders(workload)) {
    const bool is_v2 = folder.controller.empty();
    if (!is_v2 && folder.controller != "cpuacct") {
      continue;
    }
    const auto used = is_v2 ? ValueOf(ReadIfThere(folder.path + "/cpu.stat"), "usage_usec")
                            : ParseInteger(Trim(ReadIfThere(folder.path + "/cpuacct.usage").value_or("")));
    if (!used) {
      return std::nullopt;
    }
    seconds = seconds.value_or(0) + static_cast<double>(*used) / (is_v2 ? 1e6 : 1e9);
  }
  return seconds;
}

std::vector<std::string> Cgroups::ContainerIds(const Workload& pod) const {
  std::vector<std::string> ids;
  for (const Folder& folder : Folders(pod)) {
    for (const std::string& name : FoldersOf(folder.path)) {
      ids.push_back(ContainerId(name));
    }
  }
  return ids;
}

std::set<unsigned int> Cgroups::AllowedGpus(const Workload& job) const {
  std::set<unsigned int> minors;
  for (const Folder& folder : Folders(job)) {
    const std::string list =
        folder.controller == "devices" ? ReadIfThere(folder.path + "/devices.list").value_or("") : "";
    // "c 195:3 rwm". The numbers from 254 are not cards.
    for (const std::string_view line : Split(list, '\n')) {
      const auto words = SplitWords(line);
      const auto minor = words.size() == 3 && words[0] == "c" && words[2].contains('w')
                             ? ParseInteger(NumberAfter("195:", words[1]))
                             : std::nullopt;
      if (minor && *minor < 254) {
        minors.insert(static_cast<unsigned int>(*minor));
      }
    }
  }
  return minors;
}

}  // namespace unidle::node::agent
