#pragma once

#include <string>
#include <vector>

#include "model/notes.h"
#include "profile/comparison.h"
#include "profile/gate.h"

// Runs side by side, and a saved report on its own.
namespace unidle {

std::string TerminalReport(const profile::Comparison& comparison, bool colour);
std::string JsonReport(const profile::Comparison& comparison, const std::vector<profile::Verdict>& verdicts,
                       const Notes& notes);
std::string HtmlReport(const profile::Comparison& comparison, const Notes& notes);

std::string TerminalReport(const JobSummary& saved, bool colour);
std::string JsonReport(const JobSummary& saved, const std::vector<profile::Verdict>& verdicts);
std::string HtmlReport(const JobSummary& saved);

}  // namespace unidle
