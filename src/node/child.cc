#include "node/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>

#include "base/subprocess.h"

namespace unidle::node {
namespace {

using namespace std::chrono_literals;

sigset_t Only(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) {
    sigaddset(&set, signal);
  }
  return set;
}

struct Question {
  int signal;
  pid_t sender;
  auto operator<=>(const Question&) const = default;
};

// Ctrl-C, `kill -- -PGID` and Slurm signal the job themselves. A second SIGINT or SIGTERM from us would cut its
// graceful exit short. Nothing in a signal says whether it went to a group, so a bystander in the group is asked if it
// got one too.
// A sender may signal us and then the group, as timeout does, so the witness vouches for a signal for a moment.
void Witness(const File& channel) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kMemory = 500ms;
  constexpr auto kPatience = 50ms;
  sigset_t all;
  sigfillset(&all);
  const File signals(signalfd(-1, &all, SFD_NONBLOCK));
  std::map<Question, Clock::time_point> seen;
  const auto listen = [&](int descriptor, int timeout_ms) {
    std::array<pollfd, 2> ready{{{signals.descriptor(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
    poll(ready.data(), ready.size(), timeout_ms);
    std::erase_if(seen, [&](const auto& entry) { return entry.second < Clock::now() - kMemory; });
    for (signalfd_siginfo info{}; read(signals.descriptor(), &info, sizeof info) > 0;) {
      seen[{static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid)}] = Clock::now();
    }
  };
  std::optional<std::string> message;
  while (message != "") {
    listen(channel.descriptor(), -1);
    message = Receive(channel, {});
    if (const auto question = FromBytes<Question>(message.value_or(""))) {
      for (const auto until = Clock::now() + kPatience; !seen.contains(*question) && Clock::now() < until;) {
        listen(-1, 5);
      }
      Send(channel, *message + (seen.contains(*question) ? "y" : "n"));
    }
  }
}

std::optional<siginfo_t> Await(const sigset_t& signals, Duration timeout) {
  const timespec patience{timeout / 1s, std::chrono::nanoseconds(timeout % 1s).count()};
  siginfo_t info{};
  return sigtimedwait(&signals, &info, &patience) > 0 ? std::optional(info) : std::nullopt;
}

sigset_t All() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

}  // namespace

void LetGoOfInputAndOutput() {
  const File nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(nothing.descriptor(), STDIN_FILENO);
  dup2(nothing.descriptor(), STDOUT_FILENO);
}

sigset_t BlockSignals() {
  const sigset_t all = All();
  sigset_t before;
  sigprocmask(SIG_SETMASK, &all, &before);
  return before;
}

std::expected<pid_t, int> Spawn(const std::vector<std::string>& command, const std::function<void()>& prepare) {
  std::vector<std::string> words = command;
  const std::vector<char*> arguments = CStrings(words);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return std::unexpected(errno);
  }
  const File failures(ends[0]);
  File failure(ends[1]);
  const pid_t pid = fork();
  if (pid == 0) {
    prepare();
    execvp(arguments[0], arguments.data());
    const int error = errno;
    _exit(failure.Write(BytesOf(error)) ? 127 : 126);
  }
  int error = errno;
  failure = File();
  if (pid < 0 || failures.Read({reinterpret_cast<char*>(&error), sizeof error}) == sizeof error) {
    return std::unexpected(error);
  }
  return pid;
}

std::expected<Child, int> Child::Start(const std::vector<std::string>& command) {
  const sigset_t inherited = BlockSignals();
  // If SIGCHLD is ignored, there is no exit status to wait for.
  const sighandler_t on_child = std::signal(SIGCHLD, SIG_DFL);
  const std::expected<pid_t, int> pid = Spawn(command, [&] {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &inherited, nullptr);
  });
  if (!pid) {
    return std::unexpected(pid.error());
  }
  return Adopt(*pid);
}

Child Child::Adopt(pid_t pid) {
  LetGoOfInputAndOutput();
  Child child(pid);
  if (Result<Helper> witness = Helper::Start("job-witness", Witness)) {
    child.witness_.emplace(std::move(*witness));
  }
  return child;
}

bool Child::AlsoReachedJob(const siginfo_t& info) {
  const std::string question(BytesOf(Question{info.si_signo, info.si_pid}));
  if (!witness_ || !Send(witness_->channel(), question)) {
    return false;
  }
  // An answer may be to an earlier question that was given up on.
  std::optional<std::string> answer;
  do {
    answer = Receive(witness_->channel(), 1s);
  } while (answer && !answer->empty() && !answer->starts_with(question));
  const pid_t group = getpgid(pid_);
  return answer == question + "y" && (group == getpgrp() || group < 0);
}

void Child::Forward(const siginfo_t& info) {
  const bool signalled_its_parent = info.si_pid == pid_ && info.si_code == SI_USER;
  if (!AlsoReachedJob(info) && !signalled_its_parent) {
    kill(pid_, info.si_signo);
  }
}

std::optional<Exit> Child::Reap(const Reaped& reaped) {
  if (!io_before_) {
    io_before_ = SampleIo(getpid());
  }
  Exit exit;
  while (const pid_t pid = std::max(0, wait4(-1, &exit.status, WNOHANG | WUNTRACED | WCONTINUED, &exit.usage))) {
    const bool ended = WIFEXITED(exit.status) || WIFSIGNALED(exit.status);
    if (pid == pid_ && ended) {
      // Reaping adds a child's I/O to ours, of which there has been next to none since it started.
      if (const auto now = SampleIo(getpid()); now && io_before_) {
        exit.io = {now->read_bytes - io_before_->read_bytes, now->written_bytes - io_before_->written_bytes};
      }
      return exit;
    }
    if (pid == pid_) {
      stopped_ = WIFSTOPPED(exit.status);
    } else if (ended) {
      reaped(pid);
      if (witness_) {
        witness_->NoteReaped(pid);
      }
    }
  }
  return std::nullopt;
}

std::optional<Exit> Child::WaitFor(Duration timeout, const Reaped& reaped, const Intercept& intercept) {
  if (const std::optional<Exit> exit = Reap(reaped)) {
    return exit;
  }
  // After Ctrl-Z the shell waits for us to stop. A job that only a debugger stopped will go on without our being told.
  if (asked_to_stop_ && stopped_) {
    asked_to_stop_ = false;
    raise(SIGSTOP);
  }
  const std::optional<siginfo_t> info = Await(All(), timeout);
  if (info && info->si_signo != SIGCHLD && info->si_pid != getpid() && !intercept(*info)) {
    const int signal = info->si_signo;
    asked_to_stop_ =
        signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU || (asked_to_stop_ && signal != SIGCONT);
    Forward(*info);
  }
  return std::nullopt;
}

Exit Child::Wait(const Reaped& reaped) {
  std::optional<Exit> exit;
  while (!exit) {
    exit = WaitFor(1h, reaped, [](const siginfo_t&) { return false; });
  }
  return *exit;
}

std::optional<siginfo_t> AwaitSignal(std::initializer_list<int> signals, Duration timeout) {
  return Await(Only(signals), timeout);
}

bool Interrupted() { return AwaitSignal({SIGINT, SIGTERM, SIGQUIT}, {}).has_value(); }

void ExitLike(int status) {
  if (WIFEXITED(status)) {
    _exit(WEXITSTATUS(status));
  }
  // Our core would replace the job's.
  prctl(PR_SET_DUMPABLE, 0);
  const int signal = WTERMSIG(status);
  const sigset_t set = Only({signal});
  std::signal(signal, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  raise(signal);
  _exit(128 + signal);  // The first process of a container cannot be killed from inside it.
}

}  // namespace unidle::node
