#pragma once

#include <vector>

#include "profile/gaps.h"

namespace unidle::profile {

// The rank's collective kernels in the order of their launch. With no such kernels, Gloo's collectives.
std::deque<Collective> ListCollectives(const RankView& view, const RankProfile& rank);

// Splits exposed communication into transfer and waiting. The rank that joins a collective last waits for nobody, so
// the shortest of the ranks' durations is the transfer, whatever their clocks say. Where other ranks are missing, the
// shortest of the same collective's repeats stands in.
void SplitCollectives(std::vector<RankProfile>& ranks);

}  // namespace unidle::profile
