#pragma once

#include <vector>

#include "replay/workload.h"

// What the records show of how the site's scheduler behaved, beyond what its exports state.
namespace unidle::replay {

// kSpread if more jobs went to the emptiest node that they fitted than to the fullest, and otherwise kTightest.
placement::Policy RecordedPlacement(const Workload& workload);
// Exports do not say when a reservation was made, but it was after any other job began whose limit reached into it.
std::vector<Time> Announcements(const Workload& workload);
// A drained node runs its jobs to their end, and one that is down does not. The jobs show which it was.
std::map<std::pair<Name, Time>, Time> Emptyings(const Workload& workload);

}  // namespace unidle::replay
