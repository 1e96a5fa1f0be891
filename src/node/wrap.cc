#include "node/wrap.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <ctime>
#include <iostream>

#include "base/drafts.h"
#include "base/escape.h"
#include "base/host_name.h"
#include "base/text.h"
#include "node/job.h"
#include "node/monitor.h"

namespace unidle::node {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// How long the job's exit may wait for its last report.
constexpr Duration kLastReport = 5s;
constexpr Duration kLastReportOfTraces = 2min;

fs::path NewReportPath(Notes& notes) {
  std::array<char, 32> stamp{};
  std::tm local{};
  const std::time_t now = std::time(nullptr);
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string name = fmt::format("{}-{}-{}.json", stamp.data(), Cut(HostName(), '.').first, getpid());
  const fs::path folder = "unidle-runs";
  std::error_code ignored;
  if (fs::create_directory(folder, ignored)) {
    std::ignore = WriteWholeFile(folder / ".gitignore", "*\n");
  }
  if (fs::is_directory(folder, ignored) && access(folder.c_str(), W_OK) == 0) {
    return folder / name;
  }
  notes.Warn("report_moved",
             "the current folder cannot be written, so the report is in a temporary one; choose with --report");
  Result<TemporaryFolder> temporary = TemporaryFolder::Create();
  return temporary ? temporary->Release() / name : folder / name;
}

// Under `srun unidle run --report FILE`, every task is given the same name.
fs::path ForThisTask(const fs::path& path) {
  const auto task = ParseInteger(Environment("SLURM_PROCID"));
  if (path.empty() || path == "/dev/null" || !(task > 0)) {
    return path;
  }
  return path.parent_path() / fmt::format("{}.task{}{}", path.stem().string(), *task, path.extension().string());
}

void Prepare(WrapOptions& options, Watch& watch) {
  options.report = options.report.empty() ? NewReportPath(options.notes) : ForThisTask(options.report);
  options.page = ForThisTask(options.page);
  if (!options.hook) {
    return;
  }
  std::error_code ignored;
  const bool discarded = options.report == "/dev/null";
  const fs::path report =
      fs::absolute(discarded && options.trace ? NewReportPath(options.notes) : options.report, ignored);
  fs::create_directories(report.parent_path(), ignored);
  watch.traces = options.trace ? fs::path(report).replace_extension(".traces") : fs::path();
  Result<Hook> hook = Hook::Install(discarded ? fs::path() : report.parent_path(),
                                    {watch.traces, options.trace_after, options.trace_steps});
  if (hook) {
    watch.hook = std::move(*hook);
  } else {
    options.notes.Warn("no_hook", "the PyTorch hook could not be installed, so steps are not timed",
                       hook.error().message);
  }
}

// Removes what the monitor was writing, if it died or had to be killed. A helper does that, as the disk may have hung.
void ClearUpAfter(pid_t monitor, const Watch& watch) {
  Result<Helper> sweeper = Helper::Start("job-sweeper", [&](const File&) {
    std::error_code ignored;
    for (const fs::path& path : {watch.options.report, watch.options.page}) {
      fs::remove(DraftName(fs::weakly_canonical(path, ignored), monitor), ignored);
    }
    if (watch.hook) {
      watch.hook->Remove();
    }
  });
  if (sweeper) {
    Receive(sweeper->channel(), 250ms);
    sweeper->NoteReaped(sweeper->pid());  // It is left to finish.
  }
}

// Returns whether a probe ended the job.
bool Conclude(const Helper& monitor, const Exit& exit, const WrapOptions& options) {
  const auto deadline = std::chrono::steady_clock::now() + (options.trace ? kLastReportOfTraces : kLastReport);
  while (Interrupted()) {
  }
  Send(monitor.channel(), BytesOf(exit));
  std::string summary;
  bool probed = false;
  std::optional<std::string> message;
  while (message != "" && std::chrono::steady_clock::now() < deadline && !Interrupted()) {
    message = Receive(monitor.channel(), 50ms);
    probed |= message == kProbeMessage;
    summary += message == kProbeMessage ? "" : message.value_or("");
  }
  if (summary.empty() && (message != "" || !options.quiet)) {
    summary = "unidle: the last report could not be finished; " + ForTerminal(options.report.string()) +
              " may hold an earlier one\n";
  }
  // A full pipe on standard error must not hold up the exit either.
  pollfd writable{STDERR_FILENO, POLLOUT, 0};
  for (std::size_t at = 0; at < summary.size() && poll(&writable, 1, 2000) > 0; at += PIPE_BUF) {
    std::cerr << std::string_view(summary).substr(at, PIPE_BUF);
  }
  return probed;
}

bool Finish(const WrapOptions& options) {
  const Status finished = options.finish ? options.finish() : Status();
  if (!finished) {
    std::cerr << "unidle: " << ForTerminal(finished.error().message) << "\n";
  }
  return finished.has_value();
}

}  // namespace

void Wrap(WrapOptions options) {
  Watch watch{options};
  try {
    Prepare(options, watch);
  } catch (const std::exception& error) {
    options.notes.Warn("no_hook", "the PyTorch hook could not be installed, so steps are not timed", error.what());
  }
  const auto remove_hook = [&] {
    if (watch.hook) {
      watch.hook->Remove();
    }
  };
  watch.began = std::chrono::steady_clock::now();
  Started job = StartJob(options.command, options.checkpointing);
  if (!job) {
    std::cerr << (job.error().message.empty() ? "" : "unidle: " + ForTerminal(job.error().message) + "\n");
    remove_hook();
    Finish(options);
    _exit(job.error().exit_code);
  }
  watch.job = (*job)->pid();
  Exit exit;
  bool probed = false;
  pid_t monitor_id = 0;
  if (Result<Helper> monitor = Helper::Start("job-monitor", [&](const File& channel) { Monitor(watch, channel); })) {
    monitor_id = monitor->pid();
    exit = (*job)->Wait([&](pid_t pid) { monitor->NoteReaped(pid); });
    probed = Conclude(*monitor, exit, options);
  } else {
    std::cerr << "unidle: cannot measure the job, which goes on: " << monitor.error().message << "\n";
    exit = (*job)->Wait([](pid_t) {});
    remove_hook();
  }
  if (monitor_id > 0) {
    ClearUpAfter(monitor_id, watch);
  }
  const int status = probed ? 0 : exit.status;
  const bool is_finished = Finish(options);
  // A job whose results are not safe keeps its images.
  if (is_finished || status != 0) {
    (*job)->Leave();
  }
  job->reset();
  ExitLike(!is_finished && status == 0 ? W_EXITCODE(1, 0) : status);
}

}  // namespace unidle::node
