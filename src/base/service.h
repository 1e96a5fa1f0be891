#pragma once

#include <string_view>

#include "base/time.h"

// The clock, the log and the signals of a command that keeps running.
namespace unidle {

// The time of day when first called, advanced by a clock that is never set back.
Time Now();
// Unlike Now, it follows the clock when that is set, as Prometheus and Slurm do.
Time TimeOfDay();
// One line on standard error, with the time.
void Log(std::string_view message);

// From now on SIGINT and SIGTERM only make IsStopping true. A second one ends the process.
void CatchStops();
bool IsStopping();
// Or until IsStopping. The thread that gets the signal wakes at once, and any other within `step`.
void SleepUntil(Time time, Duration step = std::chrono::seconds{1});

}  // namespace unidle
