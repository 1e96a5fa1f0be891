#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ledger/frames.h"
#include "ledger/patterns.h"
#include "ledger/usage.h"

namespace unidle {

// How one frame counts toward a run.
struct Claim {
  double gpus = 0;
  double scale = 1;  // Above 1 where the holders of part of a card account for all its activity.
  // The frame is the run's only because all the node's GPUs were quiet. It counts if that lasts long enough to be
  // idle, since keeping the quiet moments of a job whose busy ones are unknown would understate its work.
  bool only_if_idle = false;
};

// Follows one GPU of one run through time: turns its frames into buckets, and notes the patterns in them.
class Lane {
 public:
  struct Target {
    Usage* usage = nullptr;
    const Bins* bins = nullptr;
    std::size_t run = 0;
    std::uint32_t node = 0;
    bool selected = true;
  };

  // `held` is the run's time; its end is kDistantFuture where only telemetry tells.
  Lane(Target target, Span held);

  void Add(const Frame& frame, Span span, const Claim& claim);
  void Close();
  [[nodiscard]] Time covered_until() const { return covered_until_; }

 private:
  void Measure(const Frame& frame, Span span, const Claim& claim);
  void Book(Bucket bucket, Span span, double hours);
  void BookQuiet(Bucket bucket);
  void EndQuiet(bool whole_run);

  Target target_;
  RunUsage* measured_;
  Span held_;
  Time covered_until_;
  Frame last_frame_;
  Claim last_claim_;
  Duration observed_{};
  std::optional<double> previous_kernel_;
  std::optional<double> inner_memory_mib_;  // The most in frames that lie wholly in the run.
  std::optional<double> edge_memory_mib_;
  bool ever_busy_ = false;
  bool seen_from_start_ = false;
  bool quiet_only_if_idle_ = false;
  double quiet_hours_ = 0;  // Until the first kernel.
  double quiet_gpus_ = 0;
  Span quiet_ = kNever;
  std::vector<Stretch> unbooked_;  // Quiet frames that are not yet known to be idle or stalled.
  HangWatch hangs_;
  PauseWatch pauses_;
};

// Adds a frame's readings to the means, for `hours` GPU-hours.
void AddActivity(const Frame& frame, double scale, double hours, Activity& activity);

}  // namespace unidle
