#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"

// What the store's source files share for the columns that hold words or JSON.
namespace unidle::store {

using Out = nlohmann::json;

inline std::string Dump(const Out& out) { return out.dump(-1, ' ', false, Out::error_handler_t::replace); }

template <typename T>
Out OrNull(const std::optional<T>& value) {
  return value ? Out(*value) : Out();
}

inline std::int64_t WholeOf(Json value) {
  constexpr double kMost = 0x1p60;
  return static_cast<std::int64_t>(std::clamp(value.Number().value_or(0), -kMost, kMost));
}

// Enums are stored as words, so that their order in the code may change. A word that is not known reads as the first.
template <typename Enum>
std::string_view WordOf(Enum value, std::span<const std::string_view> words) {
  return words[static_cast<std::size_t>(value)];
}

template <typename Enum>
Enum EnumOf(std::string_view word, std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, word);
  return static_cast<Enum>(found == words.end() ? 0 : found - words.begin());
}

}  // namespace unidle::store
