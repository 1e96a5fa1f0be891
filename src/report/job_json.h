#pragma once

#include "profile/gate.h"
#include "profile/job_profile.h"
#include "report/job_parts.h"
#include "report/json_values.h"

// Only the source files of JSON reports include this.
namespace unidle::json {

// "headline", "metrics" and "findings", which a saved report is read back by.
void AddSummary(const JobSummary& summary, const std::optional<job::Cost>& cost, Out& out);
Out CostOf(const std::optional<job::Cost>& cost);
Out EfficiencyOf(const profile::Efficiency& efficiency);
Out VerdictsOf(const std::vector<profile::Verdict>& verdicts);
// Everything but the schema, the gate and the notes.
Out ProfileOf(const profile::JobProfile& job, const std::optional<job::Cost>& cost);

template <typename T>
Out OrNull(const std::optional<T>& value) {
  return value ? Out(*value) : Out(nullptr);
}

}  // namespace unidle::json
