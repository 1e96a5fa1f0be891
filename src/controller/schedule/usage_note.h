#pragma once

#include "live/books.h"

// The queues' past usage, as one leader leaves it on the Lease for the next.
namespace unidle::controller {

constexpr const char* kUsageNote = "unidle/usage";

// Lets it fade for the time since it was written.
live::Books::Usage ReadUsage(const std::string& note, Time now, Duration half_life);
std::string UsageNote(const live::Books::Usage& usage, Time now);

}  // namespace unidle::controller
