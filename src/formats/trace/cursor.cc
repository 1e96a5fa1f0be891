#include "formats/trace/cursor.h"

#include <charconv>
#include <cmath>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::trace {
namespace {

std::optional<char32_t> CodeUnit(std::string_view text) {
  unsigned unit = 0;
  const bool read = text.size() >= 6 && text.starts_with("\\u") &&
                    std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr == text.data() + 6;
  return read ? std::optional<char32_t>(unit) : std::nullopt;
}

}  // namespace

bool Cursor::IsEscaped(const char* quote) {
  bool escaped = false;
  for (; quote[-1] == '\\'; --quote) {
    escaped = !escaped;
  }
  return escaped;
}

bool Cursor::Nested(std::string_view& text) {
  const char* const begin = at_;
  std::size_t depth = 0;
  while (at_ < end_) {
    const char c = *at_;
    if (c == '"') {
      // A stray quote would turn all that follows inside out, so each string must end where a value can.
      if (!String(text) || !std::string_view(",:]}").contains(Peek())) {
        return false;
      }
      continue;
    }
    ++at_;
    if (c == '[' || c == '{') {
      ++depth;
    } else if (c == ']' || c == '}') {
      --depth;
      if (depth == 0) {
        text = {begin, at_};
        return true;
      }
    }
  }
  return false;
}

std::string Unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  std::string out;
  std::string_view rest = text;
  for (std::size_t at = rest.find('\\'); at != std::string_view::npos; at = rest.find('\\')) {
    out += rest.substr(0, at);
    rest.remove_prefix(at);
    if (const auto unit = CodeUnit(rest)) {
      const auto low = CodeUnit(rest.substr(6));
      const bool surrogate = *unit >= 0xD800 && *unit < 0xE000;
      const bool pair = surrogate && *unit < 0xDC00 && low >= U'\xDC00' && low < U'\xE000';
      AppendUtf8(pair ? 0x10000 + ((*unit - 0xD800) << 10U) + (*low - 0xDC00) : (surrogate ? U'?' : *unit), out);
      rest.remove_prefix(pair ? 12 : 6);
    } else if (rest.size() > 1 && kLetters.contains(rest[1])) {
      out += kMeanings[kLetters.find(rest[1])];
      rest.remove_prefix(2);
    } else {
      return std::string(text);
    }
  }
  return out.append(rest);
}

std::optional<Nanos> ParseMicroseconds(std::string_view text) {
  constexpr Nanos kLargest = 4'500'000'000'000'000;  // Past the year 2100, and half of what fits.
  Nanos whole = 0;
  std::size_t at = 0;
  for (; at < text.size() && at < 17 && IsDigit(text[at]); ++at) {
    whole = whole * 10 + (text[at] - '0');
  }
  const bool has_digits = at > 0;
  Nanos fraction = 0;
  if (at < text.size() && text[at] == '.') {
    ++at;
    for (Nanos weight = 1000; at < text.size() && IsDigit(text[at]); ++at, weight /= 10) {
      fraction += weight * (text[at] - '0');
    }
  }
  if (at == text.size() && has_digits) {
    return whole < kLargest ? std::optional(whole * kMicrosecond + (fraction + 5) / 10) : std::nullopt;
  }
  const auto number = ParseNumber(text);
  return number && std::abs(*number) < kLargest ? std::optional<Nanos>(std::llround(*number * 1000)) : std::nullopt;
}

}  // namespace unidle::trace
