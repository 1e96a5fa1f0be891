#include "replay/checkpoints.h"

#include <algorithm>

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

}  // namespace unidle::replay
