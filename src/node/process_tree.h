#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace unidle::node {

// CPU time and I/O include those of the children that a process has waited for.
struct ProcessSample {
  pid_t pid = 0;
  pid_t parent = 0;
  std::int64_t started = 0;  // In ticks since boot. With the id, it names a process for good.
  char state = 0;
  double cpu_s = 0;
  double resident_bytes = 0;
};

struct IoSample {
  double read_bytes = 0;
  double written_bytes = 0;
};

std::optional<ProcessSample> SampleProcess(pid_t pid);
std::optional<IoSample> SampleIo(pid_t pid);
// The process and its descendants, parents first.
std::vector<ProcessSample> SampleTree(pid_t root);
bool IsRunning(const ProcessSample& process);
// Sends SIGTERM to them and all below them, and 10 seconds later SIGKILL to any that are left.
void EndTrees(const std::vector<ProcessSample>& roots);
// The entries of a folder in /proc that are numbers.
std::vector<pid_t> NumberedIn(const std::string& folder);

// Of this process: its affinity, within its cgroup's quota.
double UsableCpus();
// How many processes the kernel has killed in our cgroup for want of memory.
std::optional<std::int64_t> OutOfMemoryKills();

}  // namespace unidle::node
