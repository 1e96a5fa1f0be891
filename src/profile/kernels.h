#pragma once

#include "profile/gaps.h"

namespace unidle::profile {

// Fills in the rank's sums of kernels and copies, and its top kernels.
void SumWork(const RankView& view, RankProfile& rank);

}  // namespace unidle::profile
