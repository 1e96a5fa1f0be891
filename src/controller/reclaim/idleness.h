#pragma once

#include <cstdint>
#include <string>

#include "controller/reclaim/job.h"
#include "controller/reclaim/readings.h"
#include "controller/reclaim/rules.h"

namespace unidle::reclaim {

struct Idleness {
  enum class State : std::uint8_t { kIdle, kGpuBusy, kCpuBusy, kUnknown };

  State state = State::kUnknown;
  std::string why;    // Unless it is idle.
  Evidence evidence;  // If it is.
};

// A job is idle only if every GPU that could be its own was sampled from the span's start to its end, and was quiet in
// each sample. Samples past the end count too.
Idleness Measure(const Job& job, const Readings& readings, const Rules& rules, const Rule& rule, Span span);

}  // namespace unidle::reclaim
