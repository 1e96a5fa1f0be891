#include "node/checkpoint/socket_options.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <future>

#include "base/file.h"

namespace unidle::checkpoint {
namespace {

bool Refuses(const File& socket, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(socket.descriptor(), SOL_SOCKET, option, &value, &size) != 0 && errno == EOPNOTSUPP;
}

// Has this thread's calls for those options, and its children's, wait for our word on the descriptor that is returned.
File Intercept() {
  constexpr auto kArgument = [](std::size_t index) {
    return static_cast<std::uint32_t>(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t));
  };
  auto steps = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsockopt, 0, 6),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kArgument(1)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SOL_SOCKET, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kArgument(2)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SO_PASSCRED, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SO_PASSSEC, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program{steps.size(), steps.data()};
  return File(
      static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program)));
}

// A call that the kernel would answer is left to it.
void AnswerOne(const File& calls) {
  seccomp_notif call{};
  if (ioctl(calls.descriptor(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
    return;
  }
  const File caller(static_cast<int>(syscall(SYS_pidfd_open, call.pid, 0)));
  const File socket(static_cast<int>(syscall(SYS_pidfd_getfd, caller.descriptor(), call.data.args[0], 0)));
  int off = 0;
  const iovec ours{&off, sizeof off};
  const iovec theirs{reinterpret_cast<void*>(call.data.args[3]), sizeof off};  // NOLINT(performance-no-int-to-ptr)
  const bool is_answered = Refuses(socket, static_cast<int>(call.data.args[2])) &&
                           process_vm_writev(static_cast<pid_t>(call.pid), &ours, 1, &theirs, 1, 0) == sizeof off;
  seccomp_notif_resp answer{.id = call.id, .flags = is_answered ? 0U : std::uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE}};
  ioctl(calls.descriptor(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace

bool KernelRefusesSocketOptions() { return Refuses(File(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), SO_PASSCRED); }

void AnsweringSocketOptions(const std::function<void()>& work) {
  std::promise<File> intercepted;
  std::future<File> pending = intercepted.get_future();
  std::future<void> worked = std::async(std::launch::async, [&] {
    intercepted.set_value(Intercept());
    work();
  });
  const File calls = pending.get();
  while (worked.wait_for(std::chrono::milliseconds{0}) != std::future_status::ready) {
    pollfd waiting{calls.descriptor(), POLLIN, 0};
    if (poll(&waiting, 1, 10) > 0 && (waiting.revents & POLLIN) != 0) {
      AnswerOne(calls);
    }
  }
  worked.get();
}

}  // namespace unidle::checkpoint
