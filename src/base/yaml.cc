#include "base/yaml.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include "base/escape.h"
#include "base/input_limits.h"

namespace unidle {
namespace {

// False past a limit. The size is checked as it grows because aliases can multiply it.
bool Append(const YAML::Node& node, int depth, std::string& json) {
  if (depth > limits::kNesting || json.size() > limits::kMarkupBytes) {
    return false;
  }
  if (!node.IsMap() && !node.IsSequence()) {
    json += node.IsScalar() ? ForJson(node.Scalar()) : "null";
    return true;
  }
  json += node.IsMap() ? '{' : '[';
  bool first = true;
  for (const auto& entry : node) {
    json += std::exchange(first, false) ? "" : ",";
    if (node.IsMap()) {
      json += ForJson(entry.first.Scalar()) + ":";
    }
    if (!Append(node.IsMap() ? entry.second : static_cast<const YAML::Node&>(entry), depth + 1, json)) {
      return false;
    }
  }
  json += node.IsMap() ? '}' : ']';
  return true;
}

}  // namespace

Result<std::string> YamlToJson(const std::string& yaml, std::string_view file, std::int64_t first_line) {
  try {
    std::string json;
    if (!Append(YAML::Load(yaml), 1, json)) {
      return InputError(fmt::format("{}:{}: the YAML is past the limit of {} levels or 16 MiB an object", file,
                                    first_line, limits::kNesting));
    }
    return json;
  } catch (const YAML::Exception& error) {
    // yaml-cpp reports its own bound on depth with this text, in a type that it does not export.
    if (error.msg == YAML::ErrorMsg::BAD_FILE) {
      return InputError(
          fmt::format("{}:{}: the YAML is nested deeper than the limit of {}", file, first_line, limits::kNesting));
    }
    return InputError(
        fmt::format("{}:{}: not valid YAML ({})", file, first_line + std::max(error.mark.line, 0), error.msg));
  }
}

}  // namespace unidle
