#include "base/byte_size.h"

#include <cmath>

#include "base/text.h"

namespace unidle {

std::optional<double> ParseBytes(std::string_view text) {
  const auto [amount, suffix] = ParseWithSuffix(text).value_or(std::pair(0.0, std::string_view()));
  const std::string unit = Lower(Trim(suffix));
  const std::size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgtp").find(unit[0]);
  if (power == std::string_view::npos || !IsOneOf(unit.substr(1), {"", "b", "i", "ib"}) || amount < 0 || amount > 1e9) {
    return std::nullopt;
  }
  return amount * std::pow(unit.substr(1) == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

}  // namespace unidle
