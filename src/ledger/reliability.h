#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/history.h"

namespace unidle {

constexpr std::array<std::string_view, 3> kFailureCauseNames = {"node", "ecc", "xid"};

struct Reliability {
  // Whether the input could have shown a failure: it has node events, error counters or job outcomes.
  bool known = false;
  std::vector<Failure> failures;  // Inside the window, by node and then time.
  // Unknown with no failure, since the mean is then only known to be longer than the window.
  std::optional<double> cluster_mttf_hours;
  std::optional<double> node_mttf_hours;

  [[nodiscard]] std::int64_t Count(FailureCause cause) const;
};

// One fault often shows three times: as an Xid, a job's NODE_FAIL and a drain. Signs on one node that follow each
// other within an hour count once, under the most specific cause.
Reliability MeasureReliability(const History& history, Span window);

}  // namespace unidle
