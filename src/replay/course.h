#pragma once

#include <vector>

#include "replay/scenario.h"
#include "replay/workload.h"

namespace unidle::replay {

// A part of a job's work in which its GPUs are taken back.
struct Pause {
  Duration from{};
  Duration to{};
};

// The work that a task is under a scenario, measured from 0 to `work` in the time that it took when recorded.
struct Course {
  Duration work{};
  Duration cold_start{};  // Comes before the work.
  GpuUnits gpus = 0;
  std::vector<Pause> pauses;  // In order.
  double window_share = 1;    // Of what is left of its work, that was recorded inside the window.
  bool spared = false;        // It was idle long enough for a reclaim that would have lost its work.
};

Course CourseOf(const Workload& workload, const Task& task, const Scenario& scenario);

// How the hours of that work divide among the allocated buckets, as shares.
Buckets SharesOf(const Workload& workload, const Task& task, const Course& course);

}  // namespace unidle::replay
