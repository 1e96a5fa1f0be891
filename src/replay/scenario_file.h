#pragma once

#include <string>
#include <vector>

#include "replay/scenario.h"

namespace unidle::replay {

constexpr std::size_t kMostScenarios = 100;

struct ScenarioFile {
  Scenario baseline;
  std::vector<Scenario> scenarios;
};

// Each scenario begins as `start` with the levers under `site`, which the baseline has too.
Result<ScenarioFile> ReadScenarioFile(const std::string& path, const Scenario& baseline, const Scenario& start);

}  // namespace unidle::replay
