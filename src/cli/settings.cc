#include "cli/settings.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/file.h"
#include "base/input.h"
#include "base/input_limits.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

namespace unidle::cli {
namespace {

constexpr const char* kFile = "unidle.yaml";

// A map, as of prices by model, reads as the flag's own "key=value,...".
std::string AsFlagValue(Json value) {
  std::vector<std::string> entries;
  for (const auto& [key, item] : value.Members()) {
    entries.push_back((key == "default" ? "" : std::string(key) + "=") + item.Text());
  }
  std::ranges::stable_partition(entries, [](const std::string& entry) { return !entry.contains('='); });
  return value.is_object() ? Join(entries, ",") : value.Text();
}

Result<std::string> ReadSettingsFile() {
  std::error_code ignored;
  if (!std::filesystem::exists(kFile, ignored)) {
    return "{}";
  }
  Input input = UNIDLE_TRY(Input::Open(kFile));
  const std::string text(UNIDLE_TRY(input.Whole(limits::kMib)));
  return YamlToJson(text, kFile);
}

}  // namespace

Status ApplySettings(const std::vector<Option>& options) {
  if (std::ranges::none_of(options, &Option::is_setting)) {
    return {};
  }
  JsonParser parser;
  const std::string json = UNIDLE_TRY(ReadSettingsFile());
  const Json file = UNIDLE_TRY(parser.Parse(json));
  if (file.present() && !file.is_object()) {
    return InputError("unidle.yaml:1: expected lines such as 'price: 2.50'");
  }
  for (const Option& option : options) {
    if (!option.is_setting) {
      continue;
    }
    std::string key = option.name.substr(2);
    std::ranges::replace(key, '-', '_');
    const std::string variable = "UNIDLE_" + Upper(key);
    const std::string value = Environment(variable).empty() ? AsFlagValue(file[key]) : Environment(variable);
    if (value.empty()) {
      continue;
    }
    if (auto* const* text = std::get_if<std::string*>(&option.target); text != nullptr && (*text)->empty()) {
      **text = value;
    }
    if (auto* const* list = std::get_if<std::vector<std::string>*>(&option.target);
        list != nullptr && (*list)->empty()) {
      (*list)->push_back(value);
    }
  }
  return {};
}

}  // namespace unidle::cli
