#include "base/amounts.h"

#include <fmt/core.h>

#include <cmath>

namespace unidle {

std::string FormatAmount(double amount) {
  if (amount < 1e-9) {
    return "0";
  }
  if (amount < 0.995) {
    return fmt::format("{:g}", std::stod(fmt::format("{:.2g}", std::max(amount, 1e-4))));
  }
  if (amount < 99.95) {
    return fmt::format("{:g}", std::round(amount * 10) / 10);
  }
  std::string digits = fmt::format("{:.0f}", amount);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) {
    digits.insert(static_cast<std::size_t>(at), ",");
  }
  return digits;
}

std::string FormatPercent(double ratio) {
  const double percent = ratio * 100;
  if (percent < 1e-7) {
    return "0%";
  }
  if (percent < 0.05) {
    return "<0.1%";
  }
  const bool rounds_to_all = percent >= 99.5 && percent < 99.95;
  return fmt::format("{:.{}f}%", percent, percent < 9.95 || rounds_to_all ? 1 : 0);
}

std::string FormatMoney(double amount, std::string_view currency) {
  const std::string number = amount > 1e-9 && amount < 99.995 ? fmt::format("{:.2f}", amount) : FormatAmount(amount);
  return currency == "USD" ? "$" + number : fmt::format("{} {}", number, currency);
}

std::string FormatSeconds(double seconds) {
  if (seconds < 0.9995) {
    return seconds < 0.9995e-3 ? FormatAmount(seconds * 1e6) + " us" : FormatAmount(seconds * 1e3) + " ms";
  }
  if (seconds < 120) {
    return fmt::format("{:.3g} s", seconds);
  }
  return seconds < 7200 ? FormatAmount(seconds / 60) + " min" : FormatAmount(seconds / 3600) + " h";
}

std::string FormatBytes(double bytes) {
  for (const char* unit : {" B", " KiB", " MiB", " GiB"}) {
    if (bytes < 1000) {
      return FormatAmount(bytes) + unit;
    }
    bytes /= 1024;
  }
  return FormatAmount(bytes) + " TiB";
}

std::string Counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatAmount(static_cast<double>(count)), noun, count == 1 ? "" : "s");
}

}  // namespace unidle
