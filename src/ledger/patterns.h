#pragma once

#include <optional>
#include <vector>

#include "ledger/frames.h"

// Watchers that look for one pattern each in the frames of one GPU of one run.
namespace unidle {

// A stretch of time, and its GPU-hours inside the window.
struct Stretch {
  Span span = kNever;
  double hours = 0;

  void Extend(const Stretch& more);
};

// Finds pauses that come at a steady period, as checkpoints do.
class PauseWatch {
 public:
  struct Result {
    Duration period{};
    double hours = 0;
  };

  // `lost` has the GPU-hours in which no kernel ran.
  void Add(double kernel, const Stretch& lost);
  [[nodiscard]] std::optional<Result> Periodic() const;

 private:
  [[nodiscard]] std::optional<Result> PeriodicAmong(Duration shortest) const;

  Stretch open_;
  std::vector<Stretch> pauses_;  // The first few thousand, which are enough to show a period.
  double kept_hours_ = 0;
  double all_hours_ = 0;
};

// A GPU that spins in a collective shows full utilization while it draws little more than at rest and moves no data.
class HangWatch {
 public:
  void Add(const Frame& frame, const Stretch& time);
  double Finish();  // The GPU-hours that looked so.

 private:
  Stretch open_;
  Duration matched_{};
  double hours_ = 0;
};

}  // namespace unidle
