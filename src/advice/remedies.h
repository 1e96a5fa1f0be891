#pragma once

#include <expected>
#include <functional>
#include <string>
#include <vector>

#include "advice/audit.h"
#include "replay/scenario.h"
#include "replay/workload.h"

namespace unidle {

// A finding's fix, as a change to a scenario.
struct Remedy {
  std::string change;
  std::vector<std::string> settings;  // For a Slurm cluster.
  std::function<void(replay::Scenario&)> apply;
};

// Or why there is none. A Slurm cluster gets only those that slurm.conf, QOS settings or reclaim can bring about.
// The remedy refers to the finding.
std::expected<Remedy, std::string> RemedyFor(const Finding& finding, const Audited& audited,
                                             const replay::Workload& workload, bool anonymize);

}  // namespace unidle
