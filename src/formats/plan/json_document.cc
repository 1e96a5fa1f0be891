#include "formats/plan/json_document.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/escape.h"

namespace unidle {
namespace {

// Python writes these bare words for numbers that JSON lacks. They become nulls.
std::string WithoutPythonNumbers(std::string_view text) {
  std::string plain;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::size_t length = 0;
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      length = !in_string && length == 0 && text.substr(at).starts_with(word) ? word.size() : length;
    }
    if (length > 0) {
      plain += "null";
      at += length - 1;
      continue;
    }
    plain += text[at];
    if (in_string && text[at] == '\\' && at + 1 < text.size()) {
      plain += text[++at];
    } else if (text[at] == '"') {
      in_string = !in_string;
    }
  }
  return plain;
}

// simdjson does not say where a document goes wrong.
std::size_t OffsetOfError(const std::string& text) {
  constexpr int kMostDepth = 1024;  // As simdjson has it.
  try {
    const auto keep_nothing = [](int depth, auto /*event*/, auto& /*value*/) {
      return depth > kMostDepth ? throw std::length_error("depth") : depth == 0;
    };
    static_cast<void>(nlohmann::json::parse(text, keep_nothing).size());
  } catch (const nlohmann::json::parse_error& error) {
    return std::max<std::size_t>(error.byte, 1) - 1;
  } catch (const std::exception&) {
    return 0;
  }
  return 0;
}

}  // namespace

Result<Json> JsonDocument::Read(Input& input, std::size_t most_bytes) {
  name_ = input.name();
  const std::string_view text = UNIDLE_TRY(input.Whole(most_bytes));
  text_ = WithoutPythonNumbers(RepairUtf8(text));
  const Result<Json> root = parser_.Parse(text_);
  if (!root) {
    return FaultAt(OffsetOfError(text_), root.error().message);
  }
  if (!root->is_object()) {
    return FaultAt(0, "expected a JSON object");
  }
  return *root;
}

std::unexpected<Error> JsonDocument::Fault(std::string_view key, std::string_view cause) const {
  const std::size_t at = text_.find(fmt::format("\"{}\"", key));
  return FaultAt(key.empty() || at == std::string::npos ? 0 : at, cause);
}

std::unexpected<Error> JsonDocument::FaultAt(std::size_t offset, std::string_view cause) const {
  const auto line = 1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n');
  return InputError(fmt::format("{}:{}: {}", name_, line, cause));
}

}  // namespace unidle
