#include "node/checkpoint/keeper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "node/checkpoint/say.h"
#include "node/job.h"

namespace unidle::checkpoint {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Until a save has been timed.
constexpr Duration kAssumedPause = 10s;

Status Isolate() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "job-keeper");
  setsid();
  // As a slave, the namespace still gets the mounts that an automounter makes.
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    return ExternalError("cannot give the job a /proc of its own: " + SystemError());
  }
  return {};
}

// CRIU and its helpers must not take an id that the job needs.
void KeepClearOf(std::vector<pid_t> ids) {
  constexpr pid_t kRoom = 200;
  std::ranges::sort(ids);
  pid_t last = 1;
  for (const pid_t id : ids) {
    last = id <= last + kRoom ? id : last;
  }
  std::ofstream("/proc/sys/kernel/ns_last_pid") << last;
}

class Keeping {
 public:
  Keeping(Charge& charge, const File& channel) : charge_(charge), settings_(charge.settings), channel_(channel) {}

  Event Begin(const std::array<File, 3>& streams, const sigset_t& job_mask) {
    if (const std::optional<Image>& image = charge_.image) {
      const Clock::time_point began = Clock::now();
      KeepClearOf(image->manifest.ids);
      const Status restored = Restore(charge_.criu, *image, charge_.device_map, streams);
      if (restored) {
        root_ = image->manifest.root;
        pause_ = image->manifest.pause;
        Say(fmt::format("resumed from {}, saved {}, in {:.1f} s", image->path.string(),
                        FormatIso(image->manifest.saved_at),
                        std::chrono::duration<double>(Clock::now() - began).count()));
        return {Event::Kind::kResumed};
      }
      Say(restored.error().message);
      if (!settings_.is_warm()) {
        Say("nothing is lost: mend that and run this again, or remove that image to go back to the one before");
        return {Event::Kind::kNotStarted, node::NotStarted::By(restored.error()).exit_code};
      }
      kill(-1, SIGKILL);  // What is left of it, in this namespace alone.
      while (wait(nullptr) > 0) {
      }
    }
    const std::expected<pid_t, int> pid = node::Spawn(charge_.job.command, [&] {
      setsid();
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
      dup2(streams[1].descriptor(), STDOUT_FILENO);
      dup2(streams[2].descriptor(), STDERR_FILENO);
      // What was opened outside the namespace cannot be saved.
      for (const int descriptor : node::NumberedIn("/proc/self/fd")) {
        fcntl(descriptor, F_SETFD, descriptor > STDERR_FILENO ? FD_CLOEXEC : 0);
      }
      sigprocmask(SIG_SETMASK, &job_mask, nullptr);
    });
    if (!pid) {
      const node::NotStarted failure = node::NotStarted::ByExec(charge_.job.command[0], pid.error());
      Say(failure.message);
      return {Event::Kind::kNotStarted, failure.exit_code};
    }
    root_ = *pid;
    return {Event::Kind::kStarted};
  }

  Event Keep() {
    std::optional<Clock::time_point> due = NextSave();
    while (true) {
      const std::optional<std::string> message = node::Receive(channel_, 50ms);
      int status = 0;
      for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == root_) {
          return {Event::Kind::kEnded, status == 0 && WasTerminated() ? W_EXITCODE(kStoppedPartWay, 0) : status};
        }
      }
      if (message == "") {
        return {Event::Kind::kEnded, SIGKILL};
      }
      const std::optional<Order> order = node::FromBytes<Order>(message.value_or(""));
      if (order && order->signal != 0) {
        kill(order->kind == Order::Kind::kSignalGroup ? -getpgid(root_) : root_, order->signal);
      } else if (order || (due && Clock::now() >= due)) {
        if (const std::optional<Event> end = SaveNow(order && order->kind == Order::Kind::kSaveAndStop)) {
          return *end;
        }
        due = NextSave();
      }
    }
  }

 private:
  [[nodiscard]] std::optional<Duration> Interval() const {
    return settings_.every_auto ? BestInterval(pause_, 1 / Hours(settings_.mtbf)) : settings_.every;
  }

  [[nodiscard]] std::optional<Clock::time_point> NextSave() const {
    return Interval().transform([](Duration interval) { return Clock::now() + interval; });
  }

  // Gives an event if the job is over.
  std::optional<Event> SaveNow(bool stop) {
    // Copies of a server share a folder, and one image will do for all.
    std::optional<Result<Shelf>> locked;
    if (settings_.is_warm()) {
      locked = Shelf::Open(charge_.shelf.path());
      if (const Status ours = *locked ? (*locked)->Lock({}) : std::unexpected(locked->error()); !ours) {
        Say("the server is not saved: " + ours.error().message);
        return std::nullopt;
      }
    }
    const std::size_t strays = CountStrays();
    const Saved saved =
        Save(charge_.criu, charge_.shelf, root_, charge_.job, stop ? Afterwards::kKill : Afterwards::kResume);
    if (saved.image) {
      pause_ = saved.image->manifest.pause;
      Say("saved " + Describe(*saved.image) +
          (Interval() && !stop ? "; the next in " + FormatDuration(*Interval()) : ""));
      if (strays > 0) {
        Say(fmt::format("the image lacks {} of the job's processes, whose parents have ended", strays));
      }
      try {
        charge_.shelf.Prune(settings_.keep);
      } catch (const std::filesystem::filesystem_error& error) {
        Say(std::string("old images are left: ") + error.what());
      }
    } else {
      Say(fmt::format("the job could not be saved{}: {}", saved.running && IsAlive() ? ", and goes on" : "",
                      saved.image.error().message));
    }
    if (!saved.running) {
      Say("the job is ended, since it cannot use its GPU any more: " + saved.running.error().message);
      return charge_.shelf.IsEmpty() ? Event{Event::Kind::kEnded, W_EXITCODE(1, 0)} : Event{Event::Kind::kStopped};
    }
    return saved.image && stop ? std::optional(Event{Event::Kind::kStopped}) : std::nullopt;
  }

  // Only what signals every process signals us. The job got it too, and may have left politely.
  [[nodiscard]] bool WasTerminated() const { return !settings_.is_warm() && node::AwaitSignal({SIGTERM}, 100ms); }

  [[nodiscard]] bool IsAlive() const { return node::SampleProcess(root_).transform(node::IsRunning).value_or(false); }

  [[nodiscard]] std::size_t CountStrays() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(node::SampleTree(getpid()), [&](const node::ProcessSample& each) {
          return each.parent == getpid() && each.pid != root_ && each.state != 'Z';
        }));
  }

  Charge& charge_;
  const Checkpointing& settings_;
  const File& channel_;
  pid_t root_ = 0;
  Duration pause_ = kAssumedPause;
};

[[noreturn]] void BeKeeper(Charge& charge, Relay& relay, const sigset_t& job_mask, const File& channel) try {
  node::LetGoOfInputAndOutput();
  UnblockForCriu();
  Keeping keeping(charge, channel);
  const Status isolated = Isolate();
  if (!isolated) {
    Say(isolated.error().message);
  }
  const Event first = isolated ? keeping.Begin(relay.streams(), job_mask) : Event{Event::Kind::kNotStarted, 1};
  relay.LetGo();
  node::Send(channel, node::BytesOf(first));
  if (first.kind != Event::Kind::kNotStarted) {
    node::Send(channel, node::BytesOf(keeping.Keep()));
  }
  _exit(0);
} catch (const std::exception& error) {
  Say(std::string("internal error: ") + error.what());
  _exit(1);
}

}  // namespace

Result<Keeper> StartKeeper(Charge& charge, Relay& relay, const sigset_t& job_mask) {
  std::array<int, 2> ends{};
  const File our_ids(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0 || unshare(CLONE_NEWPID) != 0) {
    return ExternalError("cannot make a namespace for the job's process ids: " + SystemError());
  }
  File ours(ends[0]);
  const File theirs(ends[1]);
  const pid_t pid = fork();
  if (pid == 0) {
    ours = File();
    BeKeeper(charge, relay, job_mask, theirs);
  }
  // Our other children stay outside.
  if (pid < 0 || setns(our_ids.descriptor(), CLONE_NEWPID) != 0) {
    const std::string reason = SystemError();
    if (pid > 0) {
      kill(pid, SIGKILL);
    }
    return ExternalError("cannot start the job in its namespace: " + reason);
  }
  relay.LetGo();
  return Keeper{pid, std::move(ours)};
}

}  // namespace unidle::checkpoint
