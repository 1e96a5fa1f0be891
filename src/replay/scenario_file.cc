#include "replay/scenario_file.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "base/escape.h"
#include "base/text.h"
#include "replay/levers.h"

namespace unidle::replay {
namespace {

class Reader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] std::unexpected<Error> Fault(const YamlNode& at, std::string_view cause) const {
    return InputError(fmt::format("{}:{}: {}", path_, at.line, cause));
  }

  [[nodiscard]] Status CheckMap(const YamlNode& map) const {
    if (map.type != YamlNode::Type::kMap) {
      return Fault(map, "expected lines such as 'policy: unidle'");
    }
    std::set<std::string> seen;
    for (const YamlNode& item : map.items) {
      const Lever* lever = FindLever(item.key);
      if (!seen.insert(Squash(lever == nullptr ? item.key : lever->key)).second) {
        return Fault(item, Quoted(item.key) + " is given twice");
      }
    }
    return {};
  }

  Status Apply(YamlNode item, Scenario& scenario) const {
    if (Squash(item.key) == "name") {
      scenario.name = RepairUtf8(Trim(item.text));
      return {};
    }
    const Lever* lever = FindLever(item.key);
    if (lever == nullptr) {
      return Fault(
          item,
          Quoted(item.key) + " is not a lever; 'unidle simulate --help' lists them" +
              (IsOneOf(Squash(item.key), {"nodes", "gpus", "price", "sizefordelay"}) ? ". Give this as a flag" : ""));
    }
    if (lever->key == "faults" && !item.text.empty()) {
      item.text = std::filesystem::path(path_).parent_path() / item.text;
    }
    const Status status = Set(*lever, item, scenario);
    return status ? status : Fault(item, fmt::format("{} {}", lever->key, status.error().message));
  }

  Status ApplyAll(const YamlNode& map, Scenario& scenario) const {
    UNIDLE_TRY(CheckMap(map));
    for (const YamlNode& item : map.items) {
      UNIDLE_TRY(Apply(item, scenario));
    }
    return {};
  }

  Status AddScenario(const YamlNode& map, Scenario scenario, ScenarioFile& file) const {
    scenario.name = fmt::format("scenario {}", file.scenarios.size() + 1);
    UNIDLE_TRY(ApplyAll(map, scenario));
    if (const Status status = Check(scenario); !status) {
      return Fault(map, status.error().message);
    }
    if (scenario.name.empty() || scenario.name == file.baseline.name ||
        std::ranges::count(file.scenarios, scenario.name, &Scenario::name) > 0) {
      return Fault(map, "the name " + Quoted(scenario.name) + " is empty or taken");
    }
    file.scenarios.push_back(std::move(scenario));
    return {};
  }

 private:
  std::string path_;
};

}  // namespace

Result<ScenarioFile> ReadScenarioFile(const std::string& path, const Scenario& baseline, const Scenario& start) {
  const Reader reader(path);
  const YamlNode root = UNIDLE_TRY(ReadYamlFile(path));
  UNIDLE_TRY(reader.CheckMap(root));
  ScenarioFile file{baseline};
  Scenario common = start;
  YamlNode levers{.type = YamlNode::Type::kMap, .line = 1};
  const YamlNode* list = nullptr;
  for (const YamlNode& item : root.items) {
    const std::string key = Squash(item.key);
    if (key == "version" && ParseNumber(item.text) != 1) {
      return reader.Fault(item, "this unidle reads version 1 of scenario files");
    }
    if (key == "site") {
      UNIDLE_TRY(reader.ApplyAll(item, file.baseline));
      UNIDLE_TRY(reader.ApplyAll(item, common));
    } else if (key == "scenarios") {
      list = &item;
    } else if (key != "version") {
      levers.items.push_back(item);
    }
  }
  if (list == nullptr) {
    UNIDLE_TRY(reader.AddScenario(levers, common, file));
    return file;
  }
  if (list->type != YamlNode::Type::kList || list->items.empty() || list->items.size() > kMostScenarios) {
    return reader.Fault(*list, "scenarios: write a list of 1 to 100, each such as '- {name: pooled, pool: shared}'");
  }
  UNIDLE_TRY(reader.ApplyAll(levers, common));
  for (const YamlNode& item : list->items) {
    UNIDLE_TRY(reader.AddScenario(item, common, file));
  }
  return file;
}

}  // namespace unidle::replay
