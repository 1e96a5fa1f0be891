#include "cli/scenario_flags.h"

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "replay/levers.h"
#include "replay/scenario_file.h"

namespace unidle::cli {
namespace {

using replay::Lever;
using replay::Scenario;

std::string FlagOf(std::string_view key) {
  std::string flag = key == "queues" ? "--queue" : "--" + std::string(key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

Status SetFlag(const Lever& lever, const YamlNode& value, Scenario& scenario) {
  const Status status = Set(lever, value, scenario);
  return status ? status : InputError(FlagOf(lever.key) + " " + status.error().message);
}

}  // namespace

std::vector<Option> ScenarioFlags::Options() {
  std::vector<Option> options{
      {"--size-for-delay", &size_for_delay_, "DURATION",
       "Give each scenario the fewest GPUs that keep its mean delay within this", "Scenarios"},
      {"--scenario", &file_, "FILE", "YAML with several scenarios; its keys are the flags below", "Scenarios"},
      {"--vary", &vary_, "LEVER=A,B,...", "One scenario for each value, such as reclaim-idle=30m,2h", "Scenarios"}};
  for (const Lever& lever : replay::Levers()) {
    Value& value = values_.emplace_back();
    Option& option = options.emplace_back(FlagOf(lever.key), &value.text, std::string(lever.value_name),
                                          std::string(lever.help), std::string(lever.group));
    option.former = lever.former.empty() ? "" : FlagOf(lever.former);
    if (lever.value_name.empty()) {
      option.target = &value.on;
    } else if (lever.key == "queues") {
      option.target = &queues_;
    }
  }
  return options;
}

const std::string& ScenarioFlags::TextOf(std::string_view key) const {
  return values_[static_cast<std::size_t>(replay::FindLever(key) - replay::Levers().data())].text;
}

Status ScenarioFlags::SetLevers(Scenario& baseline, Scenario& start) const {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Lever& lever = replay::Levers()[i];
    YamlNode value{.text = values_[i].on ? "yes" : values_[i].text};
    for (const std::string& queue : lever.key == "queues" ? queues_ : std::vector<std::string>()) {
      value.type = YamlNode::Type::kList;
      value.items.push_back({.text = queue});
    }
    if ((value.text.empty() && value.items.empty()) || lever.key == "policy") {
      continue;
    }
    UNIDLE_TRY(SetFlag(lever, value, start));
    if (lever.describes_site) {
      UNIDLE_TRY(SetFlag(lever, value, baseline));
    }
  }
  return {};
}

Result<std::vector<Scenario>> ScenarioFlags::Vary(std::vector<Scenario> scenarios) const {
  if (vary_.empty()) {
    return scenarios;
  }
  const auto [key, list] = Cut(vary_, '=');
  const Lever* lever = replay::FindLever(key);
  if (lever == nullptr || list.empty()) {
    return InputError(
        "--vary " + Quoted(vary_) +
        ": write a lever and its values, such as reclaim-idle=30m,2h. For node counts, vary add-nodes or remove-nodes");
  }
  std::vector<Scenario> varied;
  for (const Scenario& scenario : scenarios) {
    for (const std::string_view value : Split(list, ',')) {
      if (varied.size() >= replay::kMostScenarios) {
        return InputError("--vary makes more than the limit of 100 scenarios");
      }
      Scenario& one = varied.emplace_back(scenario);
      one.name = (scenarios.size() > 1 ? one.name + " " : "") + std::string(Trim(value));
      UNIDLE_TRY(SetFlag(*lever, {.text = std::string(value)}, one));
    }
  }
  return varied;
}

Status ScenarioFlags::Apply(bool single, SimulationOptions& options) const {
  if (!size_for_delay_.empty()) {
    options.size_for_delay = ParseDuration(size_for_delay_);
    if (!options.size_for_delay || *options.size_for_delay > std::chrono::years{1}) {
      return InputError("--size-for-delay " + Quoted(size_for_delay_) + ": write a duration such as 30m, up to a year");
    }
  }
  options.baseline.name = "baseline";
  Scenario start;
  UNIDLE_TRY(SetLevers(options.baseline, start));
  const bool changed = start.settings != options.baseline.settings || !vary_.empty();
  std::string policies = TextOf("policy");
  if (policies.empty() && file_.empty()) {
    policies = single || !vary_.empty() ? "backfill" : "backfill,unidle";
  }
  std::vector<Scenario> scenarios;
  for (const std::string_view policy : policies.empty() ? std::vector<std::string_view>() : Split(policies, ',')) {
    Scenario scenario = start;
    UNIDLE_TRY(SetFlag(*replay::FindLever("policy"), {.text = std::string(policy)}, scenario));
    scenario.name = NameOf(scenario.policy);
    const bool is_baseline = !changed && file_.empty() && scenario.policy == scheduling::Order::kBackfill;
    if (!is_baseline && std::ranges::count(scenarios, scenario.name, &Scenario::name) == 0) {
      scenarios.push_back(std::move(scenario));
    }
  }
  if (!file_.empty()) {
    if (scenarios.size() > 1) {
      return InputError("with --scenario, --policy takes one name, for the scenarios that give none");
    }
    replay::ScenarioFile file =
        UNIDLE_TRY(ReadScenarioFile(file_, options.baseline, scenarios.empty() ? start : scenarios[0]));
    options.baseline = std::move(file.baseline);
    scenarios = std::move(file.scenarios);
  }
  options.scenarios = UNIDLE_TRY(Vary(std::move(scenarios)));
  options.add_pooled = !single && file_.empty() && vary_.empty() && TextOf("pool").empty() &&
                       (options.size_for_delay || (!changed && TextOf("policy").empty()));
  UNIDLE_TRY(Check(options.baseline));
  for (const Scenario& scenario : options.scenarios) {
    UNIDLE_TRY(Check(scenario));
  }
  return {};
}

}  // namespace unidle::cli
