#pragma once

#include "profile/host_activity.h"
#include "profile/steps.h"

namespace unidle::profile {

struct RankView {
  const Timeline& timeline;
  const Launches& launches;
  const Steps& steps;
  const HostActivity& host;
};

// Charges each instant of the rank's span outside `busy` to a cause, names the culprits, and fills in the picture's
// idle time.
void ChargeGaps(const RankView& view, const Intervals& busy, RankProfile& rank);

}  // namespace unidle::profile
