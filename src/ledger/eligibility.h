#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/history.h"

// Which nodes a job may use, and which quotas it counts toward.
namespace unidle {

// Nodes with the same description admit the same jobs.
std::string DescribeOffer(const Node& node, const History& history);
// `wanted` and `partitions` may each list several names, joined by commas.
bool HasModel(const Node& node, std::string_view wanted, const History& history);
bool IsInPartition(const Node& node, Name partitions, const History& history);
// The user, account or QOS whose count the run adds to; nothing if the quota is not about this run.
std::optional<Name> OwnerUnder(const Quota& quota, const Run& run);

}  // namespace unidle
