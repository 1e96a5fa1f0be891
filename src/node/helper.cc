#include "node/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

namespace unidle::node {
namespace {

constexpr int kChannel = 3;

void Rename(const char* name) {
  prctl(PR_SET_NAME, name);
  // The command line is the memory that starts at argv[0], or at the words before it of a loader that started us.
  const std::string line = ReadWholeFile("/proc/self/cmdline", std::size_t{1} << 24U).value_or("");
  if (const std::size_t ours = ('\0' + line).find('\0' + std::string(program_invocation_name) + '\0');
      ours != std::string::npos) {
    program_invocation_name -= ours;  // A helper may start one of its own.
    std::memset(program_invocation_name, 0, line.size());
    std::strncpy(program_invocation_name, name, line.size() - 1);
  }
}

// Holding the job's pipes would keep their readers waiting.
void KeepOnly(int channel) {
  dup2(channel, kChannel);
  const int nothing = open("/dev/null", O_RDWR);
  for (int standard = 0; standard < kChannel; ++standard) {
    dup2(nothing, standard);
  }
  closefrom(kChannel + 1);
}

}  // namespace

Result<Helper> Helper::Start(const char* name, const std::function<void(const File&)>& work) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ExternalError(SystemError());
  }
  File ours(ends[0]);
  const File theirs(ends[1]);
  const pid_t pid = fork();
  if (pid != 0) {
    return pid > 0 ? Result<Helper>(Helper(pid, std::move(ours))) : ExternalError(SystemError());
  }
  try {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    Rename(name);
    KeepOnly(theirs.descriptor());
    work(File(kChannel));
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

Helper::~Helper() {
  if (pid_ <= 0) {
    return;
  }
  kill(pid_, SIGKILL);
  // One that is stuck in a driver cannot die, and is left behind.
  for (int tries = 0; tries < 100 && waitpid(pid_, nullptr, WNOHANG) == 0; ++tries) {
    usleep(1000);
  }
}

bool Send(const File& channel, std::string_view message) {
  return send(channel.descriptor(), message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message);
}

std::optional<std::string> Receive(const File& channel, Duration timeout) {
  pollfd ready{channel.descriptor(), POLLIN, 0};
  if (poll(&ready, 1, static_cast<int>(timeout.count())) <= 0) {
    return std::nullopt;
  }
  std::array<char, kMessageBytes> message{};
  ssize_t count = recv(channel.descriptor(), message.data(), message.size(), 0);
  // A peer that left a message unread resets the channel once. What it sent is still there.
  if (count < 0 && errno == ECONNRESET) {
    count = recv(channel.descriptor(), message.data(), message.size(), MSG_DONTWAIT);
  }
  return std::string(message.data(), static_cast<std::size_t>(std::max<ssize_t>(0, count)));
}

}  // namespace unidle::node
