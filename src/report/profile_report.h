#pragma once

#include <string>
#include <vector>

#include "profile/gate.h"
#include "profile/job_profile.h"
#include "report/job_parts.h"

namespace unidle {

struct ProfileView {
  const profile::JobProfile& job;
  std::optional<job::Cost> cost;
};

std::string TerminalReport(const ProfileView& view, bool colour, bool details);
std::string JsonReport(const ProfileView& view, const std::vector<profile::Verdict>& verdicts);
std::string HtmlReport(const ProfileView& view);

// Parts that a run's report shows of its trace.
std::string ScopeOf(const profile::JobProfile& job);
void AddBreakdown(const profile::JobProfile& job, bool colour, bool details, text::Lines& lines);
std::string TraceSections(const profile::JobProfile& job);

// The ranks to show where there are too many for all: the slowest to reach collectives, and then by rank.
std::vector<const profile::RankProfile*> RanksToShow(const profile::JobProfile& job, std::size_t most);
std::string LabelOf(const profile::RankProfile& rank);
// Without "idle:" where there was no GPU.
std::string MeaningOf(profile::Cause cause, const profile::JobProfile& job);
std::string_view KindOf(const profile::KernelTotal& kernel);

}  // namespace unidle
