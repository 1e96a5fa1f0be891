#pragma once

#include "live/census.h"
#include "live/engine.h"

namespace unidle::live {

struct Comparison {
  struct Side {
    Census census;
    std::int64_t waiting_pods = 0;  // That ask for GPUs.
    double waiting_gpus = 0;
    double allocated_gpu_hours = 0;
  };

  Duration watched{};
  Side actual;
  Side ours;
  // The pods that wait, and that we would bind at once with every other left where it is.
  std::vector<std::string> startable;
  double startable_gpus = 0;
  std::map<std::string, std::int64_t> unsupported;  // Pods, by the message.
};

// Schedules a copy of a cluster that another scheduler runs.
class Shadow {
 public:
  // The mirror outlives it, and its changes are the Shadow's to take.
  Shadow(Mirror& real, Settings settings, Time now);

  void Follow(Time now);
  // For a time in which the mirror is out of date. It is not counted as watched.
  void Skip(Time now) { measured_ = now; }
  // Has the time, the censuses and the GPU-hours.
  [[nodiscard]] const Comparison& so_far() const { return comparison_; }
  [[nodiscard]] Comparison Conclude();

 private:
  // Whether we place the pod ourselves, and do not just copy where it is.
  [[nodiscard]] bool IsOurs(const Pod& pod);
  void CopyPod(const std::string& key);
  void Settle(Time now);

  Mirror& real_;
  Settings settings_;
  Mirror copy_;
  std::optional<Books> books_;  // Of the real cluster.
  std::optional<Engine> engine_;
  Time measured_;
  Comparison comparison_;
};

}  // namespace unidle::live
