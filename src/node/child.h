#pragma once

#include <sys/resource.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "node/helper.h"
#include "node/process_tree.h"

namespace unidle::node {

struct Exit {
  int status = 0;  // As waitpid gives it.
  rusage usage{};
  std::optional<IoSample> io;
};

// A command that runs as if it had been started in this process's place: it has our descriptors, process group and
// signal dispositions, and gets each signal that we get, once. From Start on, our signals stay blocked.
class Child {
 public:
  // The error is errno.
  static std::expected<Child, int> Start(const std::vector<std::string>& command);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Calls `reaped` for our other children. As the first process of a container, we inherit every orphan.
  Exit Wait(const std::function<void(pid_t)>& reaped);

 private:
  explicit Child(pid_t pid) : pid_(pid) {}
  void Forward(const siginfo_t& info);

  pid_t pid_;
  std::optional<Helper> witness_;
};

// Whether a signal has come that asks us to stop.
bool Interrupted();
// Ends this process as the child ended, by the same signal if it was one.
[[noreturn]] void ExitLike(int status);

}  // namespace unidle::node
