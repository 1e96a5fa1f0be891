#include "node/checkpoint/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace unidle::checkpoint {
namespace {

using namespace std::chrono_literals;

Result<std::array<File, 2>> Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return ExternalError("cannot make a pipe: " + SystemError());
  }
  return std::array{File(ends[0]), File(ends[1])};
}

// A reader that has gone is passed on to the job. Output that does not fit on a disk is dropped, and the job goes on.
[[noreturn]] void CopyInputToOutput() {
  std::array<char, 65536> block{};
  for (ssize_t count = 0; (count = read(STDIN_FILENO, block.data(), block.size())) > 0;) {
    for (ssize_t at = 0; at < count;) {
      const ssize_t written = write(STDOUT_FILENO, block.data() + at, static_cast<std::size_t>(count - at));
      if (written < 0 && errno == EPIPE) {
        _exit(0);
      }
      pollfd writable{STDOUT_FILENO, POLLOUT, 0};
      if (written < 0 && (errno != EAGAIN || poll(&writable, 1, -1) < 0)) {
        break;
      }
      at += std::max<ssize_t>(written, 0);
    }
  }
  _exit(0);
}

}  // namespace

Status Relay::Copy(int descriptor) {
  std::array<File, 2> ends = UNIDLE_TRY(Pipe());
  const pid_t pid = fork();
  if (pid < 0) {
    return ExternalError("cannot start a process: " + SystemError());
  }
  if (pid == 0) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    prctl(PR_SET_NAME, "job-relay");
    dup2(ends[0].descriptor(), STDIN_FILENO);
    dup2(descriptor, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    CopyInputToOutput();
  }
  copiers_.push_back(pid);
  streams_.at(static_cast<std::size_t>(descriptor)) = std::move(ends[1]);
  return {};
}

Result<Relay> Relay::Start() {
  Relay relay;
  std::array<struct stat, 3> ours{};
  for (std::size_t descriptor = 0; descriptor < ours.size(); ++descriptor) {
    fstat(static_cast<int>(descriptor), &ours.at(descriptor));
  }
  std::array<File, 2> empty = UNIDLE_TRY(Pipe());
  relay.streams_[0] = S_ISFIFO(ours[0].st_mode) ? File(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)) : std::move(empty[0]);
  UNIDLE_TRY(relay.Copy(STDOUT_FILENO));
  // Through one pipe, lines that go to one place stay in order.
  if (ours[1].st_dev == ours[2].st_dev && ours[1].st_ino == ours[2].st_ino && !S_ISCHR(ours[1].st_mode)) {
    relay.streams_[2] = File(fcntl(relay.streams_[1].descriptor(), F_DUPFD_CLOEXEC, 3));
  } else {
    UNIDLE_TRY(relay.Copy(STDERR_FILENO));
  }
  return relay;
}

void Relay::Finish() {
  LetGo();
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (const pid_t copier : copiers_) {
    while (waitpid(copier, nullptr, WNOHANG) == 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(2ms);
    }
  }
}

}  // namespace unidle::checkpoint
