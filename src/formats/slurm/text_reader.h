#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/records.h"

namespace unidle::slurm {

// Each reads the input if `head`, its first lines, shows it to be of that kind, and otherwise returns nothing.

// A table from sacct, squeue, sinfo, or sacctmgr's events, QOS or reservations.
std::optional<Status> TryTable(const std::vector<std::string>& head, Input& input, Records& records);
// The Key=Value records of `scontrol show` node, job, partition or reservation.
std::optional<Status> TryScontrol(const std::vector<std::string>& head, Input& input, Records& records);

}  // namespace unidle::slurm
