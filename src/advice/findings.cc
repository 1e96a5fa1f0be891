#include "advice/findings.h"

#include <algorithm>
#include <cmath>

#include "advice/case.h"

namespace unidle {

std::vector<Finding> FindWaste(const History& history, const Ledger& ledger) {
  std::vector<Finding> findings;
  FindJobWaste(history, ledger, findings);
  if (!history.snapshot) {
    FindRecordWaste(history, ledger, findings);
  }
  if (ledger.has_capacity || ledger.reliability.known) {
    FindClusterWaste(history, ledger, findings);
  }
  std::ranges::sort(findings, {}, [](const Finding& finding) {
    return std::pair(-std::round(finding.gpu_hours.value_or(-1) * 1e6), std::string_view(finding.id));
  });
  return findings;
}

}  // namespace unidle
