#pragma once

#include <vector>

#include "profile/launches.h"
#include "profile/rank.h"

namespace unidle::profile {

struct Steps {
  std::vector<Step> steps;
  std::size_t thread = 0;  // The one that runs the loop.
  bool marked = false;     // By the profiler, so that what lies outside them is not the job's usual work.

  // The step in which the host was at this time.
  [[nodiscard]] const Step* AtHostTime(Nanos time) const;
};

// From ProfilerStep marks, else from annotations named like steps, else from one optimizer step to the next.
Steps FindSteps(const Timeline& timeline, const Launches& launches, Interval span);

}  // namespace unidle::profile
