#pragma once

#include <string>

#include "live/defragment.h"
#include "live/explain.h"
#include "live/shadow.h"

namespace unidle {

std::string TerminalReport(const live::Comparison& comparison, bool colour);
std::string TerminalReport(const live::Explanation& explanation, bool colour);
// `applies` is whether the moves are about to be made.
std::string TerminalReport(const live::Defragmentation& plan, bool colour, bool applies);

std::string JsonReport(const live::Comparison& comparison);
std::string JsonReport(const live::Explanation& explanation);
std::string JsonReport(const live::Defragmentation& plan);

}  // namespace unidle
