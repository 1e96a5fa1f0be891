#pragma once

#include "scheduling/state.h"

namespace unidle::scheduling {

// Says which jobs start, stop and change size now, and why each other waits; and brings the state in line with that.
// It is a function of its arguments alone. docs/scheduling.md describes the rules.
Decisions Decide(State& state, Time now);

// Adds what is short to a refusal for lack of room. This looks at every node, so Decide leaves it to those who ask.
Refusal Explain(const State& state, Refusal refusal);

}  // namespace unidle::scheduling
