#pragma once

#include <deque>
#include <string>
#include <vector>

#include "advice/simulation.h"
#include "cli/command.h"

namespace unidle::cli {

// A flag for each lever, and those that make several scenarios of them.
class ScenarioFlags {
 public:
  std::vector<Option> Options();
  // Fills in the baseline and the scenarios. `single` keeps to those that were asked for.
  Status Apply(bool single, SimulationOptions& options) const;

 private:
  struct Value {
    std::string text;
    bool on = false;
  };

  Status SetLevers(replay::Scenario& baseline, replay::Scenario& start) const;
  [[nodiscard]] Result<std::vector<replay::Scenario>> Vary(std::vector<replay::Scenario> scenarios) const;
  [[nodiscard]] const std::string& TextOf(std::string_view key) const;

  std::deque<Value> values_;  // By lever.
  std::vector<std::string> queues_;
  std::string size_for_delay_;
  std::string file_;
  std::string vary_;
};

}  // namespace unidle::cli
