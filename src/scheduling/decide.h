#pragma once

#include "scheduling/state.h"

namespace unidle::scheduling {

// Says which jobs start, stop and change size now, and why each other waits; and brings the state in line with that.
// It is a function of its arguments alone. docs/scheduling.md describes the rules.
Decisions Decide(State& state, Time now);

}  // namespace unidle::scheduling
