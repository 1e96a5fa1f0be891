#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "replay/demo_cluster.h"

namespace unidle::demo {

// GPU-hours that the cluster was made to lose, by the id of the finding that should show them, and "allocated".
using Planted = std::map<std::string, double, std::less<>>;
Planted MeasurePlanted(const Cluster& cluster);

// Writes what sacct, scontrol, sacctmgr and Prometheus would give for the cluster, and a README. Returns the exports.
Result<std::vector<std::string>> WriteExports(const Cluster& cluster, const Planted& planted,
                                              const std::filesystem::path& folder);

}  // namespace unidle::demo
