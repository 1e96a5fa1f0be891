#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Whole numbers in as few bytes as they need: seven bits a byte, lowest first.
namespace unidle {

inline void PutVarint(std::uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7U) {
    out.push_back(static_cast<char>(value | 0x80U));
  }
  out.push_back(static_cast<char>(value));
}

inline std::uint64_t TakeVarint(std::string_view& in) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; !in.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(in[0]);
    in.remove_prefix(1);
    value |= static_cast<std::uint64_t>(byte & 0x7FU) << shift;
    if (byte < 0x80) {
      break;
    }
  }
  return value;
}

// Its length, and then its bytes.
inline void PutText(std::string_view text, std::string& out) {
  PutVarint(text.size(), out);
  out += text;
}

// No more than the bytes that are left.
inline std::string_view TakeText(std::string_view& in) {
  const std::uint64_t length = TakeVarint(in);
  const std::string_view text = in.substr(0, length);
  in.remove_prefix(text.size());
  return text;
}

// Makes small negative numbers small.
inline std::uint64_t Zigzag(std::int64_t value) {
  return value < 0 ? static_cast<std::uint64_t>(-value) * 2 - 1 : static_cast<std::uint64_t>(value) * 2;
}

inline std::int64_t Unzigzag(std::uint64_t value) {
  const auto half = static_cast<std::int64_t>((value + 1) / 2);
  return value % 2 == 1 ? -half : half;
}

}  // namespace unidle
