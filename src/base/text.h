#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace unidle {

using Words = std::initializer_list<std::string_view>;

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
constexpr char ToLower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr char ToUpper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

constexpr std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && IsSpace(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

// The text before and after the first separator; all of it and nothing where there is none.
constexpr std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) {
    return {text, {}};
  }
  return {text.substr(0, at), text.substr(at + 1)};
}

std::string Lower(std::string_view text);
std::string Upper(std::string_view text);
// Lower-case letters and digits only, so that "Job ID", "job_id" and "JobID" compare equal.
std::string Squash(std::string_view text);
bool EqualsIgnoringCase(std::string_view a, std::string_view b);
bool IsOneOf(std::string_view text, Words words);
bool ContainsAny(std::string_view text, Words words);
bool AllDigits(std::string_view text);

std::vector<std::string_view> Split(std::string_view text, char separator);
std::vector<std::string_view> SplitWords(std::string_view text);
// Splits at separators that stand outside () and [].
std::vector<std::string_view> SplitOutsideBrackets(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// Both take the whole text or nothing. ParseNumber refuses NaN and infinity.
std::optional<std::int64_t> ParseInteger(std::string_view text);
std::optional<double> ParseNumber(std::string_view text);
// A number and whatever follows it, such as "16" and "GiB".
std::optional<std::pair<double, std::string_view>> ParseWithSuffix(std::string_view text);

std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace unidle
