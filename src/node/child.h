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

// Told of each of our other children that has ended. As the first process of a container, we inherit every orphan.
using Reaped = std::function<void(pid_t)>;
// Sees each signal first, and returns whether it has dealt with it.
using Intercept = std::function<bool(const siginfo_t&)>;

// A command that runs as if it had been started in this process's place: it has our descriptors, process group and
// signal dispositions, and gets each signal that we get, once. From Start on, our signals stay blocked.
class Child {
 public:
  // The error is errno.
  static std::expected<Child, int> Start(const std::vector<std::string>& command);
  // One that is our child already. Our signals must be blocked.
  static Child Adopt(pid_t pid);

  [[nodiscard]] pid_t pid() const { return pid_; }
  Exit Wait(const Reaped& reaped);
  // Nothing if it is still running after one signal, or after `timeout`.
  std::optional<Exit> WaitFor(Duration timeout, const Reaped& reaped, const Intercept& intercept);
  // Whether the sender of one of our signals sent it to the job as well.
  bool AlsoReachedJob(const siginfo_t& info);

 private:
  explicit Child(pid_t pid) : pid_(pid) {}
  void Forward(const siginfo_t& info);
  std::optional<Exit> Reap(const Reaped& reaped);

  pid_t pid_;
  std::optional<Helper> witness_;
  std::optional<IoSample> io_before_;
  bool asked_to_stop_ = false;
  bool stopped_ = false;
};

// Runs `prepare` in a new process, and then the command. The error is errno.
std::expected<pid_t, int> Spawn(const std::vector<std::string>& command, const std::function<void()>& prepare);
// So that the other end of a pipe sees the job close it.
void LetGoOfInputAndOutput();

// Returns those that were blocked before.
sigset_t BlockSignals();
std::optional<siginfo_t> AwaitSignal(std::initializer_list<int> signals, Duration timeout);
// Whether a signal has come that asks us to stop.
bool Interrupted();
// Ends this process as the child ended, by the same signal if it was one.
[[noreturn]] void ExitLike(int status);

}  // namespace unidle::node
