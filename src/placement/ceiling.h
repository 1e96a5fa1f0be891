#pragma once

#include <optional>
#include <span>

#include "placement/need.h"

namespace unidle::placement {

// The largest share of any cluster's GPUs that this whole mix can fill: the optimum of the cutting-stock linear
// programme over its shares of a card. It ignores CPUs, memory, models and node sizes, so no policy can beat it without
// turning pods away. Nothing for a mix with no GPU demand or with MIG instances.
std::optional<double> Ceiling(std::span<const Need> needs);

}  // namespace unidle::placement
