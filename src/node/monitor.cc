#include "node/monitor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "advice/traces.h"
#include "base/escape.h"
#include "base/text.h"
#include "node/child.h"
#include "node/gpu_watch.h"
#include "node/process_tree.h"
#include "report/run_report.h"

namespace unidle::node {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kPeriod = 500ms;
constexpr Duration kProbeOfAnything = 30s;
constexpr Duration kProbeOfTorch = 10min;  // It ends sooner, once its trace is written.

double SecondsOf(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

// Arguments may hold secrets, and reports get passed around.
std::string NameOf(const std::vector<std::string>& command) {
  const auto script = std::ranges::find_if(command.begin() + 1, command.end(), [](const std::string& word) {
    return (word.ends_with(".py") || word.ends_with(".sh")) && !ContainsAny(word, {" ", "=", "\n"});
  });
  return RepairUtf8(fs::path(command[0]).filename().string() + (script == command.end() ? "" : " " + *script));
}

// Every rank that has been heard of has written its trace or cannot, and enough steps are timed.
bool TracesSettled(const std::vector<TorchProcess>& processes) {
  const auto settled = [](const TorchProcess& p) {
    return p.trace == TraceState::kWritten || (p.trace == TraceState::kDeclined && p.timed_steps >= 5);
  };
  return std::ranges::any_of(processes, settled) &&
         std::ranges::all_of(processes, [&](const TorchProcess& p) { return settled(p) || !p.rank || p.steps == 0; });
}

class Watcher {
 public:
  Watcher(Watch& watch, const File& channel)
      : watch_(watch),
        options_(watch.options),
        channel_(channel),
        root_(SampleProcess(watch.job)),
        kills_before_(OutOfMemoryKills()) {
    record_.command = NameOf(options_.command);
    record_.started_at =
        std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count() - Elapsed();
    record_.host.cpus = UsableCpus();
  }

  void Run() {
    double saved_at_s = -1;
    while (!record_.ending) {
      Sample();
      // Early on, a job is likeliest to be killed and has the least to lose by our writing.
      if (record_.elapsed_s >= saved_at_s + (record_.elapsed_s < 60 || options_.probe ? 0.9 : 10)) {
        saved_at_s = record_.elapsed_s;
        Save();
        Probe();
      }
      Await();
    }
    gpus_.Poll(Elapsed(), {}, 1s);
    const std::string summary = Save();
    if (watch_.hook) {
      watch_.hook->Remove();
    }
    for (std::size_t at = 0; at < summary.size(); at += kMessageBytes) {
      Send(channel_, std::string_view(summary).substr(at, kMessageBytes));
    }
  }

 private:
  [[nodiscard]] double Elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - watch_.began).count();
  }

  void Sample() {
    const double now_s = Elapsed();
    const std::vector<ProcessSample> tree = SampleTree(watch_.job);
    HostTrack& host = record_.host;
    std::set<pid_t> pids;
    double cpu_s = 0;
    double resident = 0;
    std::optional<IoSample> io;
    for (const ProcessSample& process : tree) {
      pids.insert(process.pid);
      cpu_s += process.cpu_s;
      resident += process.resident_bytes;
      if (const auto own = SampleIo(process.pid)) {
        io = {io.value_or(IoSample{}).read_bytes + own->read_bytes,
              io.value_or(IoSample{}).written_bytes + own->written_bytes};
      }
    }
    if (!tree.empty() && now_s - record_.elapsed_s > 0.1) {
      // The sum falls when a process is orphaned and leaves the tree.
      host.cores.Add(now_s, std::max(0.0, cpu_s - last_cpu_s_) / (now_s - record_.elapsed_s));
      host.resident_bytes.Add(now_s, resident);
      host.waiting_for_storage.Add(now_s, std::ranges::count(tree, 'D', &ProcessSample::state) > 0 ? 1 : 0);
    }
    host.cpu_s += std::max(0.0, cpu_s - std::exchange(last_cpu_s_, cpu_s));
    if (io) {
      AddIo(*io);
    }
    record_.elapsed_s = now_s;
    gpus_.Poll(now_s, pids);
  }

  void AddIo(IoSample io) {
    record_.host.read_bytes = std::max(record_.host.read_bytes.value_or(0), io.read_bytes);
    record_.host.written_bytes = std::max(record_.host.written_bytes.value_or(0), io.written_bytes);
  }

  void Await() {
    const auto message = orphaned_ ? std::nullopt : Receive(channel_, kPeriod);
    if (const auto exit = FromBytes<Exit>(message.value_or(""))) {
      End({.exit_code = WIFEXITED(exit->status) ? std::optional(WEXITSTATUS(exit->status)) : std::nullopt,
           .signal = WIFSIGNALED(exit->status) ? std::optional(WTERMSIG(exit->status)) : std::nullopt});
      HostTrack& host = record_.host;
      host.cpu_s = std::max(host.cpu_s, SecondsOf(exit->usage.ru_utime) + SecondsOf(exit->usage.ru_stime));
      host.largest_process_bytes = 1024 * static_cast<double>(exit->usage.ru_maxrss);
      if (exit->io) {
        AddIo(*exit->io);
      }
    } else if (orphaned_ && (!root_ || !IsRunning(*root_))) {
      End({});
    } else if (orphaned_) {
      std::this_thread::sleep_for(kPeriod);
    }
    orphaned_ |= message == "";
  }

  void End(Ending ending) {
    ending.by_probe = probed_;
    ending.host_out_of_memory =
        !probed_ && ending.exit_code != 0 && kills_before_ && OutOfMemoryKills() > kills_before_;
    record_.ending = ending;
    record_.elapsed_s = Elapsed();
  }

  void Probe() {
    // Other ranks may not have written their first record yet, or may have wrappers of their own.
    settled_saves_ = TracesSettled(record_.processes) ? settled_saves_ + 1 : 0;
    const bool alone =
        settled_saves_ > 0 && std::ssize(record_.processes) >= record_.processes[0].world_size.value_or(1);
    const Duration limit =
        options_.probe_time.value_or(watch_.hook && watch_.hook->SawTorch() ? kProbeOfTorch : kProbeOfAnything);
    if (options_.probe && !probed_ && (settled_saves_ >= (alone ? 1 : 3) || record_.elapsed_s >= Seconds(limit)) &&
        root_ && IsRunning(*root_)) {
      probed_ = true;
      Send(channel_, kProbeMessage);
      EndTrees({*root_});
    }
  }

  // Only the files that this job's processes name, since the folder may hold an earlier run's.
  void ReadTraces() {
    std::vector<std::string> files;
    for (const TorchProcess& process : record_.processes) {
      if (process.trace == TraceState::kWritten) {
        files.push_back(watch_.traces / fs::path(process.trace_detail).filename());
      }
    }
    if (files.size() > traces_read_ && (record_.ending || TracesSettled(record_.processes))) {
      traces_read_ = files.size();
      Result<profile::JobProfile> trace = ProfileTraces(files, options_.work, record_.processes);
      trace_ = trace ? std::optional(std::move(*trace)) : std::nullopt;
      trace_failure_ = trace ? "" : trace.error().message;
    } else if (trace_) {
      trace_->summary.findings = DiagnoseTraces(*trace_, record_.processes);
    }
  }

  static Status Write(const fs::path& path, const std::string& content) {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    return WriteWholeFile(path, content);
  }

  // Returns the summary.
  std::string Save() {
    record_.notes = options_.notes;
    if (watch_.hook) {
      record_.processes = watch_.hook->Processes();
    }
    gpus_.Report(record_);
    ReadTraces();
    if (!trace_failure_.empty() || (options_.trace && record_.ending && record_.processes.empty())) {
      record_.notes.Warn(
          "no_trace", "no trace was taken",
          trace_failure_.empty() ? "no PyTorch model was seen running on a main thread" : trace_failure_);
    }
    const profile::JobRun run = profile::StudyRun(record_, trace_, options_.work);
    RunView view{run, options_.prices, trace_ ? watch_.traces.string() : ""};
    std::string closing;
    for (const auto& [path, is_page] : {std::pair(options_.report, false), std::pair(options_.page, true)}) {
      if (!path.empty()) {
        const Status written = Write(path, is_page ? HtmlReport(view) : JsonReport(view));
        closing += written
                       ? (options_.quiet ? "" : (is_page ? "Page: " : "Report: ") + ForTerminal(path.string()) + "\n")
                       : "unidle: " + ForTerminal(written.error().message) + "\n";
      }
    }
    return (options_.quiet ? "" : TerminalReport(view, options_.colour)) + closing;
  }

  Watch& watch_;
  const WrapOptions& options_;
  const File& channel_;
  GpuWatch gpus_;
  std::optional<ProcessSample> root_;
  std::optional<std::int64_t> kills_before_;
  JobRecord record_;
  std::optional<profile::JobProfile> trace_;
  std::string trace_failure_;
  std::size_t traces_read_ = 0;
  int settled_saves_ = 0;
  double last_cpu_s_ = 0;
  bool orphaned_ = false;
  bool probed_ = false;
};

}  // namespace

void Monitor(Watch& watch, const File& channel) {
  // Out of the job's process group, so that a kill of the group still leaves a last report.
  setsid();
  Watcher(watch, channel).Run();
}

}  // namespace unidle::node
