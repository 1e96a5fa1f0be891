#include "replay/checkpoints.h"

#include <algorithm>
#include <cmath>

namespace unidle::replay {

Duration Rhythm::EffortFor(Duration work) const {
  // No checkpoint is taken at the very end.
  return lead + work +
         (interval > Duration{} && work > Duration{} ? (work - Duration{1}) / interval * cost : Duration{});
}

Duration Rhythm::WorkSaved(Duration effort) const {
  return interval > Duration{} ? std::max(effort - lead, Duration{}) / (interval + cost) * interval : Duration{};
}

Duration Rhythm::WorkDone(Duration effort) const {
  const Duration working = std::max(effort - lead, Duration{});
  return interval > Duration{} ? WorkSaved(effort) + std::min(working % (interval + cost), interval) : working;
}

Duration BestInterval(Duration cost, double failures_per_hour) {
  if (failures_per_hour <= 0) {
    return {};
  }
  const double mean_s = 3600 / failures_per_hour;
  const double cost_s = Seconds(cost);
  const double ratio = cost_s / (2 * mean_s);
  const double best_s =
      ratio >= 1 ? mean_s : std::sqrt(2 * cost_s * mean_s) * (1 + std::sqrt(ratio) / 3 + ratio / 9) - cost_s;
  return DurationOf(std::max(best_s, 1.0)).value_or(Duration{});
}

}  // namespace unidle::replay
