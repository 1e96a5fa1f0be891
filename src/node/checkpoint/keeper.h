#pragma once

#include <cstdint>
#include <optional>

#include "model/checkpointing.h"
#include "node/checkpoint/relay.h"
#include "node/checkpoint/snapshot.h"

// A restored process must have its old id. So the job runs in a namespace of process ids of its own, whose first
// process, the keeper, starts, saves and restores it. The job ends with the keeper, and the keeper with us.
namespace unidle::checkpoint {

// A job to keep, and where it stands.
struct Charge {
  Checkpointing settings;
  Identity job;
  Criu criu;
  Shelf shelf;
  std::optional<Image> image;
  std::string device_map;
};

struct Order {
  enum class Kind : std::uint8_t { kSave, kSaveAndStop, kSignal, kSignalGroup };
  Kind kind = Kind::kSave;
  int signal = 0;
};

// The keeper gives its reasons on standard error.
struct Event {
  enum class Kind : std::uint8_t { kStarted, kResumed, kNotStarted, kStopped, kEnded };
  Kind kind = Kind::kStarted;
  int value = 0;  // The exit code that kNotStarted calls for, or the wait status of kEnded.
};

struct Keeper {
  pid_t pid = 0;
  File channel;
};

// Our signals must be blocked. `job_mask` is what a job that starts afresh has blocked.
Result<Keeper> StartKeeper(Charge& charge, Relay& relay, const sigset_t& job_mask);

}  // namespace unidle::checkpoint
