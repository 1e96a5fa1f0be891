#pragma once

#include <string>

#include "profile/rank.h"

namespace unidle::charts {

// The style that gives a cause its colour.
std::string CauseStyle(profile::Cause cause);
// Inline SVG: the host's phases, what the GPU ran, and why it idled.
std::string StepChart(const profile::StepPicture& picture, bool has_gpu);

}  // namespace unidle::charts
