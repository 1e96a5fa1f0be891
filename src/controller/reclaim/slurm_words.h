#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "controller/reclaim/job.h"

// What an owner writes to us in a job's comment and options, and what we add to the comment.
namespace unidle::reclaim {

// The owner's own text stays as it is, before ours.
std::string WithWarning(std::string_view comment, std::string_view message);
std::string WithoutWarning(std::string_view comment);

// unidle:snooze, or unidle:snooze=2h
std::optional<Duration> SnoozeInComment(std::string_view comment);
// unidle:checkpoint=B:USR1
std::optional<Signal> SignalInComment(std::string_view comment);
// The last --signal of an sbatch, salloc or srun command line.
std::optional<Signal> SignalInOptions(std::string_view line);
std::optional<Signal> SignalInScript(std::string_view script);

}  // namespace unidle::reclaim
