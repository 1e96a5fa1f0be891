#pragma once

#include <map>

#include "store/summary.h"

namespace unidle::store {

// The beginning under which readings with no time are kept.
constexpr Time kUntimed = kDistantPast;

// One device's samples, by the beginning of each summary.
std::map<Time, Summary> Summarize(const Telemetry& telemetry, const Device& device, Duration step);

}  // namespace unidle::store
