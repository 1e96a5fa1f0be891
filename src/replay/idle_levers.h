#pragma once

#include "replay/replay.h"

namespace unidle::replay {

// Warns of levers that had nothing to act on, because the input lacks what they need. No gain would be a wrong answer.
void WarnOfIdleLevers(const Workload& workload, const Site& site, const Scenario& scenario, const Replayed& replayed,
                      Notes& notes);

}  // namespace unidle::replay
