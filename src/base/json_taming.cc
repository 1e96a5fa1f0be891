#include "base/json_taming.h"

#include <algorithm>

#include "base/text.h"

namespace unidle {
namespace {

constexpr int kMostDepth = 200;

// The length of the string or number that the text begins with, or else 1.
std::size_t TokenLength(std::string_view text) {
  if (text[0] == '-' || IsDigit(text[0])) {
    return std::min(text.find_first_not_of("+-.0123456789eE"), text.size());
  }
  std::size_t at = 1;
  while (text[0] == '"' && at < text.size() && text[at] != '"') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return text[0] == '"' ? std::min(at + 1, text.size()) : 1;
}

bool IsSuspect(std::string_view token) { return token[0] == '"' ? token.contains("\\u") : token.size() > 4; }

}  // namespace

Result<Json> ParseTamed(JsonParser& parser, std::string_view text) {
  if (Result<Json> whole = parser.Parse(text)) {
    return whole;
  }
  const std::string blank = "\"" + std::string(kTamedValue) + "\"";
  JsonParser one_value;
  std::string tamed;
  for (int depth = 0; !text.empty();) {
    const std::string_view token = text.substr(0, TokenLength(text));
    text.remove_prefix(token.size());
    const bool opens = token == "[" || token == "{";
    depth += opens ? 1 : 0;
    if (depth <= kMostDepth) {
      tamed += IsSuspect(token) && !one_value.Parse(token) ? blank : token;
    } else if (opens && depth == kMostDepth + 1) {
      tamed += blank;
    }
    depth -= token == "]" || token == "}" ? 1 : 0;
  }
  return parser.Parse(tamed);
}

}  // namespace unidle
