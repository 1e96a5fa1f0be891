#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "formats/assemble.h"
#include "replay/verdict.h"

namespace unidle {

struct SimulationOptions {
  Maybe<Time> from;
  Maybe<Time> to;
  PriceList prices;
  StatedCapacity capacity;
  replay::Scenario baseline;
  std::vector<replay::Scenario> scenarios;
  bool add_pooled = false;  // Where there are several pools, try each scenario on one as well.
  Maybe<Duration> size_for_delay;
  bool keep_last_history = false;
  bool anonymize = false;
};

struct Simulation {
  Span window;
  std::int64_t jobs = 0;  // With GPUs.
  std::string currency;
  Maybe<Duration> size_for_delay;
  std::vector<replay::Verdict> verdicts;  // The baseline's first.
  Notes notes;
  bool synthetic = false;
};

// Replays what was read under the baseline and each scenario.
Result<Simulation> Simulate(Records records, const SimulationOptions& options, Progress& progress);

// The verdicts of several scenarios, worked out side by side where memory allows.
std::vector<Result<replay::Verdict>> JudgeAll(const replay::Workload& workload, const History& recorded,
                                              const std::vector<replay::Scenario>& scenarios,
                                              const replay::JudgeOptions& options, Progress& progress);

}  // namespace unidle
