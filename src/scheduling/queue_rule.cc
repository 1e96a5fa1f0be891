#include "scheduling/queue_rule.h"

#include <algorithm>
#include <cmath>

namespace unidle::scheduling {
namespace {

std::optional<std::int64_t> Milli(std::optional<double> gpus) {
  return gpus ? std::optional(std::llrint(std::min(*gpus, kNoBound) * placement::kWhole)) : std::nullopt;
}

}  // namespace

QueueSpec QueueRule::SpecUnder(QueueId parent_id) const { return {parent_id, Milli(quota), Milli(limit), weight}; }

}  // namespace unidle::scheduling
