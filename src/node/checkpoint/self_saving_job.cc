#include "node/checkpoint/self_saving_job.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

#include "base/text.h"
#include "node/checkpoint/holdings.h"
#include "node/checkpoint/lookout.h"
#include "node/checkpoint/say.h"
#include "node/checkpoint/slurm_job.h"

namespace unidle::checkpoint {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using node::ProcessSample;

constexpr Duration kTick = 100ms;
// Kept free before a time limit, for the report and the requeue.
constexpr Duration kLeaving = 10s;

bool HasInMask(pid_t pid, const char* mask, int signal) {
  const std::string bits = ProcField(ReadProc(pid, "status"), mask);
  return (std::strtoull(bits.c_str(), nullptr, 16) >> static_cast<unsigned>(signal - 1) & 1U) != 0;
}

// A process that reads its signals keeps them blocked. A shell blocks them only for a moment, while it forks.
bool Handles(pid_t pid, int signal) {
  for (int looks = 0; looks < 3; ++looks) {
    if (HasInMask(pid, "SigCgt", signal)) {
      return true;
    }
    if (!HasInMask(pid, "SigBlk", signal)) {
      return false;
    }
    std::this_thread::sleep_for(30ms);
  }
  return true;
}

// Its handler is seldom a save. Bash with an EXIT trap catches the signal only to die of it, a trap of its own waits
// for the command or cuts `wait` short, and a launcher may hand the signal to a torchrun. One that catches even
// SIGVTALRM, as a container's first process does, catches everything.
bool IsGoBetween(pid_t pid) {
  std::error_code unknown;
  const std::string program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), unknown).filename();
  return IsOneOf(program, {"sh", "bash", "dash", "zsh", "ksh", "busybox", "uv"}) || Handles(pid, SIGVTALRM);
}

// The signal would kill the shell or launcher above them, and the workers below them only inherited the handler.
std::vector<ProcessSample> TopmostHandlers(pid_t root, int signal, bool with_go_betweens) {
  std::vector<ProcessSample> handlers;
  std::set<pid_t> covered;
  for (const ProcessSample& process : node::SampleTree(root)) {
    const bool is_below = covered.contains(process.parent);
    if (is_below || (Handles(process.pid, signal) && (with_go_betweens || !IsGoBetween(process.pid)))) {
      covered.insert(process.pid);
      if (!is_below) {
        handlers.push_back(process);
      }
    }
  }
  return handlers;
}

// Empty if there is no such file.
std::string VersionOf(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) != 0
             ? ""
             : fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

class SelfSavingJob : public node::Job {
 public:
  SelfSavingJob(node::Child child, const Checkpointing& settings)
      : child_(std::move(child)), settings_(settings), lookout_(settings_) {}

  [[nodiscard]] pid_t pid() const override { return child_.pid(); }

  node::Exit Wait(const node::Reaped& reaped) override {
    const node::Reaped note = [&](pid_t pid) {
      lookout_.NoteReaped(pid);
      reaped(pid);
    };
    std::optional<node::Exit> exit;
    while (!exit) {
      if (const std::optional<Trigger> trigger = lookout_.News()) {
        Want(*trigger);
      }
      if (wanted_ && savers_.empty() && Clock::now() > next_try_) {
        Ask(false);
      }
      if (!savers_.empty() && !is_ended_) {
        EndIfOver();
      }
      exit = child_.WaitFor(kTick, note, [&](const siginfo_t& info) { return Take(info); });
    }
    // The signal that stopped us may have killed the shell above them.
    while (!is_ended_ && std::ranges::any_of(savers_, node::IsRunning)) {
      std::this_thread::sleep_for(kTick);
      EndIfOver();
    }
    is_stopped_ = !savers_.empty() || SavedBeforeWeLooked(exit->status);
    if (is_stopped_ && !is_ended_) {
      Say(WIFEXITED(exit->status)
              ? fmt::format("the job exited with {} after its signal", WEXITSTATUS(exit->status))
              : "the job was killed by " + SignalName(WTERMSIG(exit->status)) + ", so its save may not be whole");
    }
    const bool is_unfinished = is_stopped_ || (is_terminated_ && exit->status == 0);
    exit->status = is_unfinished ? W_EXITCODE(kStoppedPartWay, 0) : exit->status;
    return *exit;
  }

  void Leave() override {
    if (is_stopped_) {
      Requeue(settings_.max_requeues, std::chrono::ceil<Duration>(deadline_ - Clock::now()));
    }
  }

 private:
  bool Take(const siginfo_t& info) {
    const std::optional<Trigger> trigger = TriggerIn(info, settings_, pid());
    if (trigger && savers_.empty()) {
      Want(*trigger);
      Ask(info.si_signo == settings_.signal && child_.AlsoReachedJob(info));
    }
    is_terminated_ |= trigger && info.si_signo == SIGTERM;
    // With nothing to save, a request to end is passed on.
    return trigger && (!savers_.empty() || info.si_signo != SIGTERM);
  }

  void Want(const Trigger& trigger) {
    wanted_ = trigger;
    if (trigger.kind == Trigger::Kind::kTimeLimit) {
      limit_ = Clock::now() + trigger.left - std::min(kLeaving, trigger.left / 4);
      deadline_ = std::min(deadline_, limit_);  // Slurm's own warning may have come first.
    }
  }

  void Ask(bool has_signal) {
    const std::string name = SignalName(settings_.signal);
    done_before_ = VersionOf(settings_.done_file);
    savers_ = TopmostHandlers(pid(), settings_.signal, false);
    if (savers_.empty()) {
      savers_ = TopmostHandlers(pid(), settings_.signal, true);
    }
    if (savers_.empty()) {
      if (next_try_ == Clock::time_point()) {
        Say(fmt::format("{}, but no process of the job handles {}, so it cannot be saved", wanted_->Text(), name));
      }
      next_try_ = Clock::now() + 1s;  // It may still be starting.
      return;
    }
    for (const ProcessSample& saver : has_signal ? std::vector<ProcessSample>() : savers_) {
      kill(saver.pid, settings_.signal);
    }
    deadline_ = std::min(Clock::now() + settings_.wait, limit_);
    Say(fmt::format("{}; the job has its {}, and up to {} to save", wanted_->Text(), name,
                    FormatDuration(std::max(std::chrono::ceil<Duration>(deadline_ - Clock::now()), Duration()))));
  }

  void EndIfOver() {
    const std::string done = VersionOf(settings_.done_file);
    const bool is_done = !done.empty() && done != done_before_;
    if (!is_done && Clock::now() < deadline_) {
      return;
    }
    Say(is_done ? "the job has saved, so it is ended" : "the time for the save is over, so the job is ended");
    is_ended_ = true;
    node::EndTrees(root_ && node::IsRunning(*root_) ? std::vector{*root_} : savers_);
  }

  // The signal went to the job and to us at once, and the job was quicker.
  [[nodiscard]] bool SavedBeforeWeLooked(int status) {
    const std::optional<siginfo_t> info = node::AwaitSignal({settings_.signal}, kTick);
    deadline_ = Clock::now() + settings_.wait;
    return WIFEXITED(status) && info && TriggerIn(*info, settings_, pid()) && child_.AlsoReachedJob(*info);
  }

  node::Child child_;
  const std::optional<ProcessSample> root_ = node::SampleProcess(child_.pid());
  const Checkpointing settings_;
  Lookout lookout_;
  std::optional<Trigger> wanted_;
  std::vector<ProcessSample> savers_;  // Not empty once they have the signal.
  std::string done_before_;
  Clock::time_point next_try_;
  Clock::time_point deadline_;
  Clock::time_point limit_ = Clock::time_point::max();
  bool is_terminated_ = false;
  bool is_ended_ = false;
  bool is_stopped_ = false;
};

}  // namespace

std::unique_ptr<node::Job> SelfSaving(node::Child child, const Checkpointing& settings) {
  return std::make_unique<SelfSavingJob>(std::move(child), settings);
}

}  // namespace unidle::checkpoint
