#include "cli/request_flags.h"

#include <algorithm>
#include <utility>

#include "base/escape.h"
#include "base/text.h"
#include "cli/planning.h"
#include "cli/scenario_flags.h"
#include "replay/levers.h"

namespace unidle::cli {
namespace {

using server::Body;
using server::BodyKey;

constexpr std::size_t kLongestValue = 4096;
constexpr std::size_t kLongestList = 256;

bool ReachesOutside(std::string_view value_name) {
  return ContainsAny(value_name, {"FILE", "FOLDER", "PATH", "REPORT", "URL", "COMMAND"});
}

std::vector<Option> Harmless(std::vector<Option> options) {
  std::erase_if(options, [](const Option& option) {
    return !option.name.starts_with("--") || option.name.starts_with("--dry-run") || ReachesOutside(option.value_name);
  });
  return options;
}

std::string KeyOf(const std::string& flag) {
  std::string key = flag.substr(2);
  std::ranges::replace(key, '-', '_');
  return key;
}

std::vector<BodyKey> KeysOf(const std::vector<Option>& options) {
  std::vector<BodyKey> keys;
  keys.reserve(options.size());
  for (const Option& option : options) {
    const auto type = static_cast<BodyKey::Type>(option.target.index());
    keys.push_back(
        {KeyOf(option.name), type, option.value_name.empty() ? option.help : option.value_name + ": " + option.help});
    if (!option.former.empty()) {
      keys.push_back({KeyOf(option.former), type, "The former name of " + KeyOf(option.name)});
    }
  }
  return keys;
}

Result<std::string> TextOf(std::string_view key, Json value) {
  const std::string source = value.Source();
  if (value.is_object() || value.is_array() || source.size() > kLongestValue) {
    return InputError(std::string(key) + " takes a number, or a text of at most 4,096 characters");
  }
  return IsOneOf(source, {"true", "false"}) ? std::string(source == "true" ? "yes" : "no") : value.Text();
}

Status Set(const Option& option, std::string_view key, Json value) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    if (!IsOneOf(value.Source(), {"true", "false"})) {
      return InputError(std::string(key) + " takes true or false");
    }
    **flag = value.IsTrue();
  } else if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
    **text = UNIDLE_TRY(TextOf(key, value));
  } else {
    const std::vector<Json> items = value.is_array() ? value.Items() : std::vector{value};
    std::vector<std::string>& list = *std::get<std::vector<std::string>*>(option.target);
    if (list.size() + items.size() > kLongestList) {
      return InputError(std::string(key) + " takes at most 256 values");
    }
    for (const Json item : items) {
      list.push_back(UNIDLE_TRY(TextOf(key, item)));
    }
  }
  return {};
}

Status SetAll(const Body& body, const std::vector<Option>& options) {
  for (const auto& [key, value] : body) {
    const auto found = std::ranges::find_if(options, [&wanted = key](const Option& option) {
      return KeyOf(option.name) == wanted || (!option.former.empty() && KeyOf(option.former) == wanted);
    });
    if (found == options.end()) {
      return InputError(Quoted(key) + " is no key of this request; see /api/v1/openapi.json");
    }
    if (value.present()) {
      UNIDLE_TRY(Set(*found, key, value));
    }
  }
  return {};
}

Status ReadScenarios(const Body& body, SimulationOptions& simulation) {
  ScenarioFlags flags;
  const std::vector<Option> options = Harmless(flags.Options());
  UNIDLE_TRY(SetAll(body, options));
  // This one names a further lever.
  const std::string& vary = *std::get<std::string*>(std::ranges::find(options, "--vary", &Option::name)->target);
  if (const replay::Lever* lever = replay::FindLever(Cut(vary, '=').first);
      lever != nullptr && ReachesOutside(lever->value_name)) {
    return InputError(std::string(lever->key) + " names a file, which a request may not");
  }
  return flags.Apply(false, simulation);
}

struct PlanRequest {
  WorkloadFlags workload;
  MarketFlags market;

  std::vector<Option> Options() {
    std::vector<Option> options = workload.Options();
    std::ranges::move(market.Options(), std::back_inserter(options));
    return Harmless(std::move(options));
  }
};

Result<PlanView> ReadPlan(Body body, const PriceFlags& money, std::span<const GpuModel> table) {
  PlanRequest request{.workload = {.model = "config"}};
  const auto config = std::ranges::find(body, "config", &Body::value_type::first);
  if (config == body.end() || !config->second.is_object()) {
    return InputError("config must be the object in the model's config.json; the server fetches and reads nothing");
  }
  request.workload.config = config->second.Source();
  body.erase(config);
  UNIDLE_TRY(SetAll(body, request.Options()));
  if (request.market.money.prices.empty() && request.market.money.currency.empty()) {
    request.market.money = money;
  }
  return MakePlan(request.workload, request.market, table, "", [](const Notes& /*notes*/) {});
}

}  // namespace

void AddRequestReaders(const PriceFlags& money, server::ApiOptions& options) {
  options.simulate_keys = KeysOf(Harmless(ScenarioFlags().Options()));
  options.read_scenarios = ReadScenarios;
  options.plan_keys = KeysOf(PlanRequest().Options());
  options.make_plan = [money](const Body& body) { return ReadPlan(body, money, BundledGpus()); };
}

}  // namespace unidle::cli
