#include "node/process_tree.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <thread>

#include "base/file.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle::node {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostProcesses = 100'000;
constexpr std::chrono::milliseconds kGrace{10'000};
constexpr std::chrono::milliseconds kStep{20};

std::string Read(const std::string& path) { return ReadWholeFile(path, limits::kMib).value_or(""); }

// The word after `key` in a file of "key value" lines.
std::optional<std::int64_t> Field(const std::string& text, std::string_view key) {
  const std::vector<std::string_view> words = SplitWords(text);
  const auto word = std::ranges::find(words, key);
  return words.end() - word < 2 ? std::nullopt : ParseInteger(word[1]);
}

std::vector<pid_t> ListedChildren(pid_t pid) {
  std::vector<pid_t> children;
  for (const pid_t thread : NumberedIn(fmt::format("/proc/{}/task", pid))) {
    const std::string list = Read(fmt::format("/proc/{}/task/{}/children", pid, thread));
    for (const std::string_view word : SplitWords(list)) {
      children.push_back(static_cast<pid_t>(ParseInteger(word).value_or(0)));
    }
  }
  return children;
}

std::string CgroupFile(const char* name) {
  const std::string groups = Read("/proc/self/cgroup");
  for (const std::string_view line : Split(groups, '\n')) {
    if (line.starts_with("0::")) {
      return Read(fmt::format("/sys/fs/cgroup{}/{}", line.substr(3), name));
    }
  }
  return "";
}

}  // namespace

std::vector<pid_t> NumberedIn(const std::string& folder) {
  std::vector<pid_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (const auto number = ParseInteger(entry->path().filename().string())) {
      numbers.push_back(static_cast<pid_t>(*number));
    }
  }
  return numbers;
}

std::optional<ProcessSample> SampleProcess(pid_t pid) {
  // The name, in brackets, may hold anything. proc(5) numbers the state 3.
  const std::string stat = Read(fmt::format("/proc/{}/stat", pid));
  const std::vector<std::string_view> fields = SplitWords(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() < 22) {
    return std::nullopt;
  }
  const auto field = [&](std::size_t number) { return ParseInteger(fields[number - 3]).value_or(0); };
  const auto ticks = static_cast<double>(field(14) + field(15) + field(16) + field(17));
  return ProcessSample{pid,
                       static_cast<pid_t>(field(4)),
                       field(22),
                       fields[0][0],
                       ticks / static_cast<double>(sysconf(_SC_CLK_TCK)),
                       static_cast<double>(field(24) * sysconf(_SC_PAGESIZE))};
}

std::optional<IoSample> SampleIo(pid_t pid) {
  const std::string io = Read(fmt::format("/proc/{}/io", pid));
  const auto read = Field(io, "rchar:");
  const auto written = Field(io, "wchar:");
  return read && written ? std::optional(IoSample{static_cast<double>(*read), static_cast<double>(*written)})
                         : std::nullopt;
}

std::vector<ProcessSample> SampleTree(pid_t root) {
  // Some kernels do not list children, and then every process must be read.
  const bool listed = access(fmt::format("/proc/self/task/{}/children", getpid()).c_str(), R_OK) == 0;
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t pid : listed ? std::vector<pid_t>() : NumberedIn("/proc")) {
    if (const auto process = SampleProcess(pid)) {
      children[process->parent].push_back(pid);
    }
  }
  std::vector<ProcessSample> tree;
  std::vector<pid_t> queue{root};
  for (std::size_t next = 0; next < std::min(queue.size(), kMostProcesses); ++next) {
    if (const auto process = SampleProcess(queue[next])) {
      tree.push_back(*process);
      std::ranges::copy(listed ? ListedChildren(process->pid) : children[process->pid], std::back_inserter(queue));
    }
  }
  return tree;
}

bool IsRunning(const ProcessSample& process) {
  const auto now = SampleProcess(process.pid);
  return now && now->started == process.started && now->state != 'Z';
}

void EndTrees(const std::vector<ProcessSample>& roots) {
  std::vector<ProcessSample> all;
  const auto signal_all = [&](int signal) {
    for (const ProcessSample& root : roots) {
      std::ranges::copy(IsRunning(root) ? SampleTree(root.pid) : std::vector<ProcessSample>(), std::back_inserter(all));
    }
    for (const ProcessSample& process : all) {
      if (IsRunning(process)) {
        kill(process.pid, signal);
      }
    }
  };
  signal_all(SIGTERM);
  for (auto left = kGrace; left > kStep && std::ranges::any_of(all, IsRunning); left -= kStep) {
    std::this_thread::sleep_for(kStep);
  }
  signal_all(SIGKILL);
}

double UsableCpus() {
  cpu_set_t set;
  const double cpus = sched_getaffinity(0, sizeof set, &set) == 0
                          ? CPU_COUNT(&set)
                          : static_cast<double>(std::thread::hardware_concurrency());
  const std::string limit = CgroupFile("cpu.max");
  const auto [quota, period] = Cut(Trim(limit), ' ');
  return ParseNumber(quota) > 0 && ParseNumber(period) > 0 ? std::min(cpus, *ParseNumber(quota) / *ParseNumber(period))
                                                           : cpus;
}

std::optional<std::int64_t> OutOfMemoryKills() { return Field(CgroupFile("memory.events"), "oom_kill"); }

}  // namespace unidle::node
