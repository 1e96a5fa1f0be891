#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scheduling/request.h"

namespace unidle::scheduling {

constexpr double kNoBound = 1e9;  // GPUs.

// A queue as people state it. Amounts are GPUs.
struct QueueRule {
  std::string name;
  std::string parent;
  std::optional<double> quota;
  std::optional<double> limit;
  double weight = 1;
  std::vector<std::string> members;  // Accounts, users, partitions or QOS.

  [[nodiscard]] QueueSpec SpecUnder(QueueId parent_id) const;
};

}  // namespace unidle::scheduling
