#include "node/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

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

// Ctrl-C, `kill -- -PGID` and Slurm signal the job themselves. A second SIGINT or SIGTERM from us would cut its
// graceful exit short. Nothing in a signal says whether it went to a group, so a bystander in the group is asked if it
// got one too.
void Witness(const File& channel) {
  while (true) {
    const auto question = Receive(channel, Duration(-1));
    if (question && question->empty()) {
      return;
    }
    if (question) {
      const sigset_t wanted = Only({(*question)[0]});
      const timespec patience{0, 50'000'000};
      Send(channel, *question + (sigtimedwait(&wanted, nullptr, &patience) > 0 ? "y" : "n"));
    }
  }
}

// A closed standard descriptor must stay closed for the job, and must not be taken by one of our files.
void FillStandardDescriptors() {
  for (int descriptor = 0; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/dev/null", O_RDWR | O_CLOEXEC);
    }
  }
}

// So that the other end of a pipe sees the job close it.
void LetGoOfInputAndOutput() {
  const File nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(nothing.descriptor(), STDIN_FILENO);
  dup2(nothing.descriptor(), STDOUT_FILENO);
}

}  // namespace

std::expected<Child, int> Child::Start(const std::vector<std::string>& command) {
  std::vector<std::string> words = command;
  std::vector<char*> arguments;
  std::ranges::transform(words, std::back_inserter(arguments), [](std::string& word) { return word.data(); });
  arguments.push_back(nullptr);
  FillStandardDescriptors();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return std::unexpected(errno);
  }
  const File failures(ends[0]);
  File failure(ends[1]);
  sigset_t all;
  sigset_t inherited;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited);
  // If SIGCHLD is ignored, there is no exit status to wait for.
  const sighandler_t on_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = fork();
  if (pid == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &inherited, nullptr);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    _exit(failure.Write(BytesOf(error)) ? 127 : 126);
  }
  int error = errno;
  failure = File();
  if (pid < 0 || failures.Read({reinterpret_cast<char*>(&error), sizeof error}) == sizeof error) {
    return std::unexpected(error);
  }
  LetGoOfInputAndOutput();
  Child child(pid);
  if (Result<Helper> witness = Helper::Start("job-witness", Witness)) {
    child.witness_.emplace(std::move(*witness));
  }
  return child;
}

void Child::Forward(const siginfo_t& info) {
  const std::string question(1, static_cast<char>(info.si_signo));
  bool witnessed = false;
  if (witness_ && Send(witness_->channel(), question)) {
    // An answer may be to an earlier question that was given up on.
    std::optional<std::string> answer;
    do {
      answer = Receive(witness_->channel(), 1s);
    } while (answer && !answer->empty() && !answer->starts_with(question));
    witnessed = answer == question + "y";
  }
  if (info.si_pid == pid_ && info.si_code == SI_USER) {
    return;  // It signalled its parent.
  }
  if (!witnessed || getpgid(pid_) != getpgrp()) {
    kill(pid_, info.si_signo);
  }
}

Exit Child::Wait(const std::function<void(pid_t)>& reaped) {
  sigset_t all;
  sigfillset(&all);
  const std::optional<IoSample> io_before = SampleIo(getpid());
  bool asked_to_stop = false;
  bool stopped = false;
  while (true) {
    Exit exit;
    while (const pid_t pid = std::max(0, wait4(-1, &exit.status, WNOHANG | WUNTRACED | WCONTINUED, &exit.usage))) {
      const bool ended = WIFEXITED(exit.status) || WIFSIGNALED(exit.status);
      if (pid == pid_ && ended) {
        // Reaping adds a child's I/O to ours, of which there has been none since it started.
        if (const auto now = SampleIo(getpid()); now && io_before) {
          exit.io = {now->read_bytes - io_before->read_bytes, now->written_bytes - io_before->written_bytes};
        }
        witness_.reset();
        return exit;
      }
      if (pid == pid_) {
        stopped = WIFSTOPPED(exit.status);
      } else if (ended) {
        reaped(pid);
        if (witness_) {
          witness_->NoteReaped(pid);
        }
      }
    }
    // After Ctrl-Z the shell waits for us to stop. A job that only a debugger stopped will go on without our being
    // told.
    if (asked_to_stop && stopped) {
      asked_to_stop = false;
      raise(SIGSTOP);
    }
    siginfo_t info{};
    if (sigwaitinfo(&all, &info) > 0 && info.si_signo != SIGCHLD && info.si_pid != getpid()) {
      asked_to_stop = info.si_signo == SIGTSTP || info.si_signo == SIGTTIN || info.si_signo == SIGTTOU ||
                      (asked_to_stop && info.si_signo != SIGCONT);
      Forward(info);
    }
  }
}

bool Interrupted() {
  const sigset_t stops = Only({SIGINT, SIGTERM, SIGQUIT});
  const timespec now{};
  return sigtimedwait(&stops, nullptr, &now) > 0;
}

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
