#include "server/query.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/escape.h"

namespace unidle::server {
namespace {

Result<std::string> Unescape(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      plain += text[at] == '+' ? ' ' : text[at];
      continue;
    }
    const std::string digits(text.substr(at + 1, 2));
    unsigned byte = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() != 2) {
      return InputError(Quoted(text) + ": a % must be followed by two hexadecimal digits");
    }
    plain += static_cast<char>(byte);
    at += 2;
  }
  return RepairUtf8(plain);
}

std::string Listed(Words words) { return Join({words.begin(), words.end()}, ", "); }

}  // namespace

Result<Query> Query::Parse(std::string_view text, Words known) {
  Query query;
  for (const std::string_view part : Split(text, '&')) {
    if (part.empty()) {
      continue;
    }
    std::string name = UNIDLE_TRY(Unescape(Cut(part, '=').first));
    std::string value = UNIDLE_TRY(Unescape(Cut(part, '=').second));
    if (!IsOneOf(name, known)) {
      return InputError(fmt::format("{} is no parameter of this route, which takes {}", Quoted(name),
                                    known.size() == 0 ? "none" : Listed(known)));
    }
    if (name != "account" && !query.Text(name).empty()) {
      return InputError(name + " is given twice");
    }
    if (!value.empty()) {
      query.values_.emplace_back(std::move(name), std::move(value));
    }
  }
  std::ranges::sort(query.values_);
  query.values_.erase(std::ranges::unique(query.values_).begin(), query.values_.end());
  return query;
}

std::string Query::Text(std::string_view name) const {
  const auto found = std::ranges::find(values_, name, &std::pair<std::string, std::string>::first);
  return found == values_.end() ? "" : found->second;
}

std::vector<std::string> Query::All(std::string_view name) const {
  std::vector<std::string> all;
  for (const auto& [key, value] : values_) {
    if (key == name) {
      all.push_back(value);
    }
  }
  return all;
}

Result<std::size_t> Query::Choice(std::string_view name, Words choices) const {
  const std::string text = Text(name);
  const auto* found = text.empty() ? choices.begin() : std::ranges::find(choices, text);
  if (found == choices.end()) {
    return InputError(fmt::format("{} {}: choose one of {}", name, Quoted(text), Listed(choices)));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

Result<std::size_t> Query::Count(std::string_view name, std::int64_t otherwise, std::int64_t most) const {
  const std::string text = Text(name);
  const std::int64_t count = text.empty() ? otherwise : ParseInteger(text).value_or(-1);
  if (count < 0 || count > most) {
    return InputError(fmt::format("{} {}: write a whole number from 0 to {}", name, Quoted(text), most));
  }
  return static_cast<std::size_t>(count);
}

std::string Query::Key() const {
  std::string key;
  for (const auto& [name, value] : values_) {
    key.append(name).append("=").append(ForUrl(value)).append("&");
  }
  return key;
}

}  // namespace unidle::server
