#pragma once

#include <string>

#include "advice/audit.h"

// Inline SVG. Colours come from the page's style sheet, so that one drawing serves both themes.
namespace unidle::charts {

std::string LedgerBar(const Audit& audit);
// These need a period, and return nothing where they would have nothing to show.
std::string StackedTimeline(const Audited& audited);
std::string RateLines(const Audited& audited);
std::string QueueTimeline(const Audited& audited);

enum class Heat : std::uint8_t { kAllocated, kKernel };
std::string HeatMap(const Audited& audited, Heat heat);

}  // namespace unidle::charts
