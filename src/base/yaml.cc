#include "base/yaml.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

#include "base/escape.h"
#include "base/input.h"
#include "base/input_limits.h"

namespace unidle {
namespace {

constexpr int kMostValues = 200'000;

// yaml-cpp holds 250 bytes for each bracket that is open before it notices the depth. Those in strings count here too,
// so this is far above the limit.
bool OpensTooManyBrackets(std::string_view text) {
  constexpr int kMostOpen = 100'000;
  int open = 0;
  return std::ranges::any_of(text, [&](char c) {
    open += c == '[' || c == '{' ? 1 : 0;
    open -= (c == ']' || c == '}') && open > 0 ? 1 : 0;
    return open > kMostOpen;
  });
}

// Stops at the limit, where loading would first make a node of 500 bytes for every value.
class ValueCounter : public YAML::EventHandler {
 public:
  static bool IsPastLimit(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    ValueCounter counter;
    try {
      while (parser.HandleNextDocument(counter)) {
      }
    } catch (const std::length_error&) {
      return true;
    }
    return false;
  }

 private:
  using Mark = YAML::Mark;
  using Text = std::string;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void Count() {
    // Keys come as values too.
    const bool is_key = !open_.empty() && open_.back().is_map && open_.back().items++ % 2 == 0;
    if (!is_key && ++count_ > kMostValues) {
      throw std::length_error("values");
    }
  }
  void Open(bool is_map) {
    Count();
    open_.push_back({is_map});
  }

  void OnDocumentStart(const Mark& /*at*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const Mark& /*at*/, Anchor /*anchor*/) override { Count(); }
  void OnAlias(const Mark& /*at*/, Anchor /*anchor*/) override { Count(); }
  void OnScalar(const Mark& /*at*/, const Text& /*tag*/, Anchor /*anchor*/, const Text& /*value*/) override { Count(); }
  void OnSequenceStart(const Mark& /*at*/, const Text& /*tag*/, Anchor /*anchor*/, Style /*style*/) override {
    Open(false);
  }
  void OnMapStart(const Mark& /*at*/, const Text& /*tag*/, Anchor /*anchor*/, Style /*style*/) override { Open(true); }
  void OnSequenceEnd() override { open_.pop_back(); }
  void OnMapEnd() override { open_.pop_back(); }

  struct Collection {
    bool is_map = false;
    int items = 0;
  };
  std::vector<Collection> open_;
  int count_ = 0;
};

std::unexpected<Error> TooDeep(std::string_view file, std::int64_t line) {
  return InputError(fmt::format("{}:{}: the YAML is nested deeper than the limit of {}", file, line, limits::kNesting));
}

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

// False past a limit. `left` counts values, because aliases can multiply them.
bool Convert(const YAML::Node& node, int depth, int& left, YamlNode& out) {
  if (depth > limits::kNesting || --left < 0) {
    return false;
  }
  if (!node.IsMap() && !node.IsSequence()) {
    out.text = node.IsScalar() ? node.Scalar() : "";
    left -= static_cast<int>(out.text.size() / 64);
    return true;
  }
  out.type = node.IsMap() ? YamlNode::Type::kMap : YamlNode::Type::kList;
  for (const auto& entry : node) {
    const YAML::Node& value = node.IsMap() ? entry.second : static_cast<const YAML::Node&>(entry);
    YamlNode& item = out.items.emplace_back();
    item.key = node.IsMap() ? entry.first.Scalar() : "";
    item.line = 1 + std::max((node.IsMap() ? entry.first : value).Mark().line, 0);
    if (!Convert(value, depth + 1, left, item)) {
      return false;
    }
  }
  return true;
}

std::unexpected<Error> Invalid(const YAML::Exception& error, std::string_view file, std::int64_t first_line) {
  // yaml-cpp reports its own bound on depth with this text, in a type that it does not export.
  if (error.msg == YAML::ErrorMsg::BAD_FILE) {
    return TooDeep(file, first_line);
  }
  return InputError(
      fmt::format("{}:{}: not valid YAML ({})", file, first_line + std::max(error.mark.line, 0), error.msg));
}

}  // namespace

Result<YamlNode> ReadYamlFile(const std::string& path) {
  Input input = UNIDLE_TRY(Input::Open(path));
  const std::string text(UNIDLE_TRY(input.Whole(limits::kMib)));
  if (OpensTooManyBrackets(text)) {
    return TooDeep(input.name(), 1);
  }
  const auto too_large = InputError(input.At(1, "the YAML is past the limit of 64 levels or 200,000 values"));
  try {
    if (ValueCounter::IsPastLimit(text)) {
      return too_large;
    }
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto has_content = [](const YAML::Node& document) { return !document.IsNull(); };
    const auto first = std::ranges::find_if(documents, has_content);
    if (std::ranges::count_if(documents, has_content) > 1) {
      return InputError(input.At(std::find_if(first + 1, documents.end(), has_content)->Mark().line + 1,
                                 "a second YAML document begins; write one"));
    }
    YamlNode root{.line = 1};
    int left = kMostValues;
    if (first != documents.end() && !Convert(*first, 1, left, root)) {
      return too_large;
    }
    return root;
  } catch (const YAML::Exception& error) {
    return Invalid(error, input.name(), 1);
  }
}

Result<std::string> YamlToJson(const std::string& yaml, std::string_view file, std::int64_t first_line) {
  if (OpensTooManyBrackets(yaml)) {
    return TooDeep(file, first_line);
  }
  try {
    std::string json;
    if (!Append(YAML::Load(yaml), 1, json)) {
      return InputError(fmt::format("{}:{}: the YAML is past the limit of {} levels or 16 MiB an object", file,
                                    first_line, limits::kNesting));
    }
    return json;
  } catch (const YAML::Exception& error) {
    return Invalid(error, file, first_line);
  }
}

}  // namespace unidle
