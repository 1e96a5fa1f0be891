#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "model/diagnosis.h"

namespace unidle::profile {

// "any", a finding's id, "METRIC>N", "METRIC<N", or against an earlier run "METRIC>+N%" and "METRIC<-N%".
struct Condition {
  std::string text;
  std::string subject;
  char relation = 0;  // 0 for a finding.
  double bound = 0;
  bool relative = false;
};

struct Verdict {
  std::string condition;
  bool failed = false;
  std::string reason;
};

// Each entry may hold several conditions, joined by commas.
Result<std::vector<Condition>> ParseConditions(const std::vector<std::string>& entries, bool has_baseline);
// A figure that is unknown fails, so that a broken trace does not pass for a fast one.
std::vector<Verdict> Judge(const std::vector<Condition>& conditions, const JobSummary& run, const JobSummary* baseline);

}  // namespace unidle::profile
