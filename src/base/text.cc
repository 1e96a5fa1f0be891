#include "base/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace unidle {

std::string Lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), ToLower);
  return lower;
}

std::string Upper(std::string_view text) {
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(), ToUpper);
  return upper;
}

std::string Squash(std::string_view text) {
  std::string squashed;
  for (const char c : text) {
    if (IsLetter(c) || IsDigit(c) || static_cast<unsigned char>(c) >= 0x80) {
      squashed += ToLower(c);
    }
  }
  return squashed;
}

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, ToLower, ToLower);
}

bool IsOneOf(std::string_view text, Words words) { return std::ranges::find(words, text) != words.end(); }

bool ContainsAny(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.contains(word); });
}

bool AllDigits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, IsDigit); }

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> SplitWords(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = Trim(text); !text.empty(); text = Trim(text)) {
    const auto length = static_cast<std::size_t>(std::ranges::find_if(text, IsSpace) - text.begin());
    words.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return words;
}

std::vector<std::string_view> SplitOutsideBrackets(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' || text[i] == '[') {
      ++depth;
    } else if (text[i] == ')' || text[i] == ']') {
      --depth;
    } else if (text[i] == separator && depth <= 0) {
      parts.push_back(text.substr(begin, i - begin));
      begin = i + 1;
    }
  }
  parts.push_back(text.substr(begin));
  return parts;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) {
      joined += separator;
    }
    joined += part;
  }
  return joined;
}

std::optional<std::int64_t> ParseInteger(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) {
    return std::nullopt;
  }
  return value;
}

std::optional<std::pair<double, std::string_view>> ParseWithSuffix(std::string_view text) {
  if (text.starts_with('+')) {
    text.remove_prefix(1);
  }
  // Most numbers in job records and telemetry are short integers, which need no floating-point parser.
  std::int64_t whole = 0;
  std::size_t digits = 0;
  for (; digits < text.size() && digits < 15 && IsDigit(text[digits]); ++digits) {
    whole = whole * 10 + (text[digits] - '0');
  }
  if (digits > 0 && (digits == text.size() || text[digits] == 'G' || text[digits] == 'M')) {
    return std::pair(static_cast<double>(whole), text.substr(digits));
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || !std::isfinite(value)) {
    return std::nullopt;
  }
  return std::pair(value, Trim(std::string_view(end, text.end())));
}

std::optional<double> ParseNumber(std::string_view text) {
  const auto parsed = ParseWithSuffix(text);
  if (!parsed || !parsed->second.empty()) {
    return std::nullopt;
  }
  return parsed->first;
}

std::optional<std::string> DecodeBase64(std::string_view text) {
  constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  unsigned count = 0;
  for (const char c : text) {
    if (c == '=' || IsSpace(c)) {
      continue;
    }
    const std::size_t value = kAlphabet.find(c);
    if (value == std::string_view::npos) {
      return std::nullopt;
    }
    bits = (bits << 6U) | value;
    count += 6;
    if (count >= 8) {
      count -= 8;
      bytes += static_cast<char>((bits >> count) & 0xFFU);
    }
  }
  return bytes;
}

}  // namespace unidle
