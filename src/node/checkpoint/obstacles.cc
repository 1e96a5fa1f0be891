#include "node/checkpoint/obstacles.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/amounts.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "node/checkpoint/criu.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSaveItself = "; let it save itself, with --checkpoint-signal";
constexpr auto kUnsaveable = std::to_array<std::string_view>(
    {"/dev/infiniband/", "/dev/cxi", "/dev/hfi1", "/dev/gdrdrv", "/dev/nvidia-fs", "/dev/fuse", "/dev/kvm",
     "anon_inode:[io_uring]", "anon_inode:[perf_event]", "anon_inode:[userfaultfd]"});

std::string ReadSmall(const fs::path& path) { return ReadWholeFile(path, limits::kMib).value_or(""); }

// Memory that the kernel can take back, such as its cache of files, is free for this purpose.
std::optional<double> RoomInCgroup(const fs::path& folder, bool is_unified) {
  const auto limit = ParseNumber(Trim(ReadSmall(folder / (is_unified ? "memory.max" : "memory.limit_in_bytes"))));
  const std::string table = ReadSmall(folder / "memory.stat");
  double used = 0;
  for (const std::string_view line : Split(table, '\n')) {
    const auto [key, value] = Cut(line, ' ');
    const bool stays = is_unified ? IsOneOf(key, {"anon", "shmem"}) : IsOneOf(key, {"total_rss", "total_shmem"});
    used += stays ? ParseNumber(value).value_or(0) : 0;
  }
  return limit ? std::optional(*limit - used) : std::nullopt;
}

std::optional<double> HostRoom(pid_t pid) {
  const auto available = ParseWithSuffix(ProcField(ReadSmall("/proc/meminfo"), "MemAvailable"));
  if (!available) {
    return std::nullopt;
  }
  double room = available->first * 1024;
  const std::string groups = ReadProc(pid, "cgroup");
  for (const std::string_view line : Split(groups, '\n')) {
    const auto [controllers, path] = Cut(Cut(line, ':').second, ':');
    if (path.empty() || !IsOneOf(controllers, {"", "memory"})) {
      continue;
    }
    const fs::path mount = fs::path("/sys/fs/cgroup") / controllers;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      room = std::min(room, RoomInCgroup(mount / group, controllers.empty()).value_or(room));
      if (group.empty()) {
        break;
      }
    }
  }
  return room;
}

bool SharesNamespaces(pid_t pid) {
  return std::ranges::all_of(Words{"pid", "mnt", "net", "user"}, [&](std::string_view kind) {
    std::error_code error;
    const fs::path theirs = fs::read_symlink(fmt::format("/proc/{}/ns/{}", pid, kind), error);
    return error || theirs == fs::read_symlink(fmt::format("/proc/self/ns/{}", kind), error);
  });
}

void AddForProcess(const Holder& holder, const CudaUse& cuda, std::vector<Obstacle>& found) {
  const pid_t pid = holder.process.pid;
  const auto add = [&](const char* id, const std::string& reason, bool is_certain = true) {
    if (std::ranges::count(found, id, &Obstacle::id) == 0) {
      found.push_back({id, fmt::format("process {} {}", pid, reason), is_certain});
    }
  };
  if (pid == getpid()) {
    add("includes_unidle", "is this unidle, and would be saved too; run it from outside the job");
  }
  if (holder.tracer != 0) {
    add("traced", fmt::format("is being traced by process {}", holder.tracer));
  }
  if (!SharesNamespaces(pid)) {
    add("other_container", "is in another container; run unidle inside it, or signal its own unidle run --criu");
  }
  for (const Descriptor& descriptor : holder.descriptors) {
    if (std::ranges::any_of(kUnsaveable, [&](std::string_view name) { return descriptor.target.starts_with(name); })) {
      add("device", fmt::format("has {} open, whose state CRIU cannot save{}", descriptor.target, kSaveItself));
    }
  }
  if (holder.Maps("/dev/shm/nccl-")) {
    add("nccl", fmt::format("shares memory with other ranks through NCCL{}", kSaveItself));
  }
  if (holder.Opens("/dev/kfd")) {
    add("amd_gpu", "uses an AMD GPU, which is left to CRIU's amdgpu plugin", false);
  }
  if (holder.Opens("/dev/nvidia") && std::ranges::count(cuda.pids, pid) == 0) {
    add("inherited_gpu",
        "holds a GPU's device without using CUDA, as a forked worker does; start workers with spawn or forkserver",
        false);
  }
}

}  // namespace

std::vector<Obstacle> ObstaclesIn(const Holdings& holdings, const CudaUse& cuda) {
  if (holdings.processes.empty() || holdings.processes[0].process.state == 'Z') {
    return {{"no_process", "there is no such process"}};
  }
  const pid_t root = holdings.processes[0].process.pid;
  if (root == 1 || ReadProc(root, "cmdline").empty()) {
    return {{"system_process", fmt::format("process {} is the first of its system, or the kernel's own", root)}};
  }
  std::vector<Obstacle> found;
  for (const Holder& holder : holdings.processes) {
    AddForProcess(holder, cuda, found);
  }
  if (holdings.outer_connections > 0) {
    const bool is_mixed = holdings.inner_connections > 0;
    found.push_back({"connections",
                     is_mixed ? fmt::format("its processes have TCP connections both to each other and to the outside, "
                                            "and CRIU cannot keep only the first{}",
                                            kSaveItself)
                              : "its TCP connections will be closed when it is restored",
                     is_mixed});
  }
  if (const std::optional<double> room = cuda.bytes ? HostRoom(root) : std::nullopt; room && room < cuda.bytes) {
    found.push_back({"host_memory", fmt::format("its {} on the GPU must pass through host memory, where it has {} left",
                                                FormatBytes(*cuda.bytes), FormatBytes(std::max(0.0, *room)))});
  }
  return found;
}

CheckpointCheck Check(pid_t pid, const fs::path& folder) {
  CheckpointCheck check;
  if (const Result<Criu> criu = Criu::Find()) {
    check.criu = criu->version();
  } else {
    check.obstacles.push_back({"criu", criu.error().message});
  }
  if (pid != 0) {
    const Holdings holdings = Holdings::Of(pid);
    const Result<CudaUse> cuda = FindCudaUse(holdings, false);
    if (!cuda) {
      check.obstacles.push_back({"gpu", cuda.error().message});
    }
    std::ranges::move(ObstaclesIn(holdings, cuda.value_or(CudaUse())), std::back_inserter(check.obstacles));
    check.pid = pid;
    if (!holdings.processes.empty()) {
      check.processes = static_cast<int>(holdings.processes.size());
      check.host_bytes = static_cast<double>(holdings.OwnBytes());
      check.gpu_bytes = cuda ? cuda->bytes : std::nullopt;
    }
  }
  if (folder.empty()) {
    return check;
  }
  std::error_code error;
  fs::path place = fs::absolute(folder, error);
  while (!fs::exists(place, error) && place.has_relative_path()) {
    place = place.parent_path();
  }
  const auto free_bytes = static_cast<double>(fs::space(place, error).available);
  const double needed = check.host_bytes.value_or(0) + check.gpu_bytes.value_or(0);
  if (!fs::is_directory(place, error) || access(place.c_str(), W_OK) != 0) {
    check.obstacles.push_back({"folder", place.string() + " is no folder that can be written"});
  } else if (free_bytes < needed) {
    check.obstacles.push_back(
        {"disk_space", fmt::format("an image takes about {}, and {} has {} free", FormatBytes(needed), place.string(),
                                   FormatBytes(free_bytes))});
  }
  return check;
}

}  // namespace unidle::checkpoint
