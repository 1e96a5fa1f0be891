#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "model/interval.h"

namespace unidle::trace {

// Steps through JSON as PyTorch writes it, which a conforming parser refuses: strings may hold any byte and any
// backslash, and a value may be a bare word such as inf or N/A. It builds nothing, and gives views of the text.
// The text must be followed by kPadding readable bytes, none of them white space.
class Cursor {
 public:
  static constexpr std::size_t kPadding = 16;

  explicit Cursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

  [[nodiscard]] const char* position() const { return at_; }
  // After a failure: whether it was for want of more text.
  [[nodiscard]] bool ran_out() const { return at_ >= end_; }

  // The next character that is not white space; 0 at the end.
  char Peek() {
    while (static_cast<unsigned char>(*at_ - 1) < ' ') {
      ++at_;
    }
    return at_ < end_ ? *at_ : '\0';
  }

  bool Take(char wanted) {
    const bool found = Peek() == wanted;
    at_ += found ? 1 : 0;
    return found;
  }

  // A string without its quotes and with its escapes, a bare word, or an array or object as it stands.
  bool Value(std::string_view& text) {
    const char first = Peek();
    if (first == '"') {
      return String(text);
    }
    return first == '[' || first == '{' ? Nested(text) : Word(text);
  }

  // Calls `member(key)` for each member of an object. It must consume the value, and say whether it could.
  template <typename Member>
  bool Object(Member member) {
    if (!Take('{')) {
      return false;
    }
    std::string_view key;
    while (Peek() == '"') {
      if (!String(key) || !Take(':') || !member(key)) {
        return false;
      }
      if (!Take(',')) {
        break;
      }
    }
    return Take('}');
  }

  template <typename Item>
  bool Array(Item item) {
    if (!Take('[')) {
      return false;
    }
    while (Peek() != ']') {
      if (!item()) {
        return false;
      }
      if (!Take(',')) {
        break;
      }
    }
    return Take(']');
  }

 private:
  // Eight bytes at a time. Most strings are keys, too short to repay a call to memchr.
  [[nodiscard]] const char* NextQuote(const char* from) const {
    static_assert(std::endian::native == std::endian::little);
    constexpr std::uint64_t kOnes = 0x0101010101010101;
    for (; from < end_; from += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, from, 8);
      word ^= kOnes * '"';
      if (const std::uint64_t hits = (word - kOnes) & ~word & (kOnes << 7U); hits != 0) {
        return from + std::countr_zero(hits) / 8;
      }
    }
    return end_;
  }

  bool String(std::string_view& text) {
    const char* const begin = at_ + 1;
    const char* quote = NextQuote(begin);
    while (quote < end_ && quote[-1] == '\\' && IsEscaped(quote)) {
      quote = NextQuote(quote + 1);
    }
    text = {begin, quote};
    at_ = quote < end_ ? quote + 1 : end_;
    return quote < end_;
  }

  bool Word(std::string_view& text) {
    // One bit for each character below 64 that ends a word.
    constexpr std::uint64_t kEnds =
        ((std::uint64_t{1} << 33U) - 1) | (std::uint64_t{1} << 34U) | (std::uint64_t{1} << 44U);
    const char* const begin = at_;
    const char* at = at_;
    for (; at < end_; ++at) {
      const auto c = static_cast<unsigned char>(*at);
      if (c < 64 ? ((kEnds >> c) & 1U) != 0 : (c | 0x20U) == '}') {
        break;
      }
    }
    at_ = at;
    text = {begin, at};
    return at > begin && at < end_;
  }

  static bool IsEscaped(const char* quote);
  bool Nested(std::string_view& text);

  const char* at_;
  const char* end_;
};

// Undoes JSON's escapes. Text with an escape that JSON lacks was never escaped, and is returned as it is.
std::string Unescaped(std::string_view text);
// Microseconds as exact nanoseconds.
std::optional<Nanos> ParseMicroseconds(std::string_view text);

}  // namespace unidle::trace
