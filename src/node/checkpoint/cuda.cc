#include "node/checkpoint/cuda.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/input_limits.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace unidle::checkpoint {
namespace {

using namespace std::chrono_literals;

// The first with a lock of its own, and with support for processes that use NVML, as PyTorch does.
constexpr int kOldestDriver = 570;
constexpr Duration kLockTime = 60s;

Result<std::string> Tool(std::vector<std::string> arguments, Duration timeout = 1min) {
  const std::string chosen = Environment("UNIDLE_CUDA_CHECKPOINT");
  arguments.insert(arguments.begin(), chosen.empty() ? "cuda-checkpoint" : chosen);
  return CaptureText({.arguments = std::move(arguments), .timeout = timeout});
}

Result<std::string> StateOf(pid_t pid) {
  const std::string said = UNIDLE_TRY(Tool({"--get-state", "--pid", std::to_string(pid)}));
  return Lower(Trim(said));
}

Status Act(const char* action, pid_t pid, std::vector<std::string> more = {}) {
  more.insert(more.begin(), {"--action", action, "--pid", std::to_string(pid)});
  const Result<std::string> done = Tool(std::move(more), 1h);
  return done ? Status()
              : ExternalError(
                    fmt::format("cannot {} the GPU state of process {}: {}", action, pid, done.error().message));
}

Result<std::vector<std::vector<std::string>>> Smi(const std::string& query, std::size_t columns) {
  const std::string table =
      UNIDLE_TRY(CaptureText({.arguments = {"nvidia-smi", query, "--format=csv,noheader,nounits"}}));
  std::vector<std::vector<std::string>> rows;
  for (const std::string_view line : Split(table, '\n')) {
    std::vector<std::string> row;
    for (const std::string_view cell : Split(line, ',')) {
      row.emplace_back(Trim(cell));
    }
    if (row.size() == columns) {
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

// `visible` is as in CUDA_VISIBLE_DEVICES; empty for all.
Result<CudaUse> Survey(std::string_view visible) {
  const auto rows = UNIDLE_TRY(Smi("--query-gpu=index,uuid,name,driver_version,memory.used", 5));
  CudaUse use;
  const auto add = [&](const std::vector<std::string>& row) {
    use.driver = row[3];
    use.gpus.push_back({row[1], row[2]});
    use.bytes = use.gpus.size() == 1 ? ParseNumber(row[4]) : std::nullopt;
  };
  for (const std::string_view name : Split(visible, ',')) {
    const auto row = std::ranges::find_if(rows, [&](const std::vector<std::string>& each) {
      return each[0] == Trim(name) || (name.starts_with("GPU-") && each[1].starts_with(name));
    });
    if (row != rows.end()) {
      add(*row);
    }
  }
  if (use.gpus.empty()) {
    std::ranges::for_each(rows, add);
  }
  if (use.gpus.empty()) {
    return ExternalError("nvidia-smi shows no GPU");
  }
  return use;
}

std::string VisibleTo(pid_t pid) {
  const std::string variables = ReadProc(pid, "environ");
  for (const std::string_view variable : Split(variables, '\0')) {
    if (const auto [name, value] = Cut(variable, '='); name == "CUDA_VISIBLE_DEVICES") {
      return std::string(value);
    }
  }
  return "";
}

// In MiB. Some drivers list processes by their ids outside a namespace, which match none of ours.
std::optional<double> MemoryOf(const std::vector<pid_t>& pids) {
  std::optional<double> sum;
  for (const auto& row :
       Smi("--query-compute-apps=pid,used_memory", 2).value_or(std::vector<std::vector<std::string>>())) {
    if (std::ranges::count(pids, ParseInteger(row[0])) > 0 && ParseNumber(row[1])) {
      sum = sum.value_or(0) + *ParseNumber(row[1]);
    }
  }
  return sum;
}

std::string Describe(const std::vector<Gpu>& gpus) { return fmt::format("{} x {}", gpus.size(), gpus.at(0).name); }

}  // namespace

Result<CudaUse> FindCudaUse(const Holdings& holdings, bool has_our_gpus) {
  const auto opens_gpu = [](const Holder& holder) { return holder.Opens("/dev/nvidia"); };
  const auto may_use = [&](const Holder& holder) { return opens_gpu(holder) || holder.Maps("/libcuda.so"); };
  if (std::ranges::none_of(holdings.processes, may_use)) {
    return CudaUse();
  }
  if (const Result<std::string> help = Tool({"--help"}); !help) {
    return std::ranges::none_of(holdings.processes, opens_gpu)
               ? Result<CudaUse>()
               : ExternalError("the job uses a GPU, which needs NVIDIA's cuda-checkpoint: " + help.error().message);
  }
  std::vector<pid_t> pids;
  for (const Holder& holder : holdings.processes) {
    // It has no state until it has started CUDA.
    if (may_use(holder) && StateOf(holder.process.pid)) {
      pids.push_back(holder.process.pid);
    }
  }
  if (pids.empty() && std::ranges::none_of(holdings.processes, opens_gpu)) {
    return CudaUse();
  }
  const pid_t user = pids.empty() ? holdings.processes[0].process.pid : pids[0];
  CudaUse use = UNIDLE_TRY(Survey(VisibleTo(has_our_gpus ? getpid() : user)));
  if (ParseInteger(Cut(use.driver, '.').first) < kOldestDriver) {
    return ExternalError(
        fmt::format("saving a GPU's state needs driver {} or later, and this is {}", kOldestDriver, use.driver));
  }
  const std::optional<double> own = MemoryOf(pids);
  if (own || use.bytes) {
    use.bytes = (own ? *own : *use.bytes) * limits::kMib;
  }
  use.pids = std::move(pids);
  return use;
}

Status SuspendCuda(const std::vector<pid_t>& pids) {
  // All are locked first: a lock that fails changes nothing, and a checkpoint that fails may.
  for (const pid_t pid : pids) {
    if (const std::string state = UNIDLE_TRY(StateOf(pid)); state == "running") {
      UNIDLE_TRY(Act("lock", pid, {"--timeout", std::to_string(kLockTime.count())}));
    }
  }
  for (const pid_t pid : pids) {
    if (StateOf(pid) != "checkpointed") {
      UNIDLE_TRY(Act("checkpoint", pid));
    }
  }
  return {};
}

Status ResumeCuda(const std::vector<pid_t>& pids, const std::string& device_map) {
  Status resumed;
  const auto note = [&](const Status& status) { resumed = resumed ? status : resumed; };
  for (const pid_t pid : pids) {
    if (StateOf(pid) == "checkpointed") {
      note(device_map.empty() ? Act("restore", pid) : Act("restore", pid, {"--device-map", device_map}));
    }
  }
  for (const pid_t pid : pids) {
    const Result<std::string> state = StateOf(pid);
    const auto process = node::SampleProcess(pid);
    if (state == "locked") {
      note(Act("unlock", pid));
    } else if (state != "running" && process && node::IsRunning(*process)) {
      note(ExternalError(
          fmt::format("the GPU state of process {} is {}", pid, state ? *state : "unknown: " + state.error().message)));
    }
  }
  return resumed;
}

Result<std::string> DeviceMapFrom(const Machine& saved) {
  if (saved.gpus.empty()) {
    return "";
  }
  const std::string help = UNIDLE_TRY(Tool({"--help"}));
  const CudaUse here = UNIDLE_TRY(Survey(VisibleTo(getpid())));
  if (here.driver != saved.driver) {
    return InputError(fmt::format("it was saved with driver {}, and this is {}", saved.driver, here.driver));
  }
  if (!std::ranges::equal(here.gpus, saved.gpus, {}, &Gpu::name, &Gpu::name)) {
    return InputError(
        fmt::format("it was saved with {}, and there are {} here", Describe(saved.gpus), Describe(here.gpus)));
  }
  if (std::ranges::is_permutation(here.gpus, saved.gpus, {}, &Gpu::uuid, &Gpu::uuid)) {
    return "";
  }
  if (!help.contains("--device-map")) {
    return InputError(
        fmt::format("it was saved on {}, and this cuda-checkpoint cannot move a job to another GPU; that "
                    "needs driver 580 and its release of the tool",
                    saved.gpus[0].uuid));
  }
  std::vector<std::string> pairs;
  pairs.reserve(saved.gpus.size());
  for (std::size_t index = 0; index < saved.gpus.size(); ++index) {
    pairs.push_back(saved.gpus[index].uuid + "=" + here.gpus[index].uuid);
  }
  return Join(pairs, ",");
}

}  // namespace unidle::checkpoint
