#pragma once

#include <string>

#include "advice/simulation.h"

namespace unidle {

std::string TerminalReport(const Simulation& simulation, bool colour);
std::string JsonReport(const Simulation& simulation);
std::string HtmlReport(const Simulation& simulation);
// A row for each node of each run, with times in the history's own seconds.
std::string RunsCsv(const History& replayed);

}  // namespace unidle
