#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>

#include "model/checkpointing.h"
#include "node/helper.h"

namespace unidle::checkpoint {

// A reason to save now.
struct Trigger {
  enum class Kind : std::uint8_t { kSignal, kTimeLimit, kSpotNotice, kReady };
  Kind kind = Kind::kSignal;
  int signal = 0;
  Duration left = Duration::max();  // Where that is known.

  [[nodiscard]] std::string Text() const;
};

// SIGTERM, the chosen signal, and SIGURG, which harms no process that Slurm sends it to as well. Not from the job
// itself: a script that ends with `kill 0` has finished.
std::optional<Trigger> TriggerIn(const siginfo_t& info, const Checkpointing& settings, pid_t job);

bool IsReady(const std::string& url);

// Watches, in a process of its own, for Slurm's time limit and a spot notice; or for a server to become ready.
class Lookout {
 public:
  explicit Lookout(const Checkpointing& settings);

  // It does not wait.
  std::optional<Trigger> News();
  void NoteReaped(pid_t pid);

 private:
  std::optional<node::Helper> helper_;
};

}  // namespace unidle::checkpoint
