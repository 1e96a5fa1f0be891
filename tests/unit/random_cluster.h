#pragma once

#include <span>
#include <string>

#include "base/random.h"
#include "placement/fleet.h"

namespace unidle::placement::testing {

// Up to a dozen nodes of two kinds, one of which can be cut into MIG instances.
Fleet RandomFleet(Random& random);
Need RandomNeed(Random& random, const Fleet& fleet);
// Adds the seats up afresh, and describes the first resource that is over-allocated or that the fleet miscounts.
std::string FindExcess(const Fleet& fleet, std::span<const Seat> seats);

}  // namespace unidle::placement::testing
