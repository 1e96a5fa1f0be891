#include "base/time.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"

namespace unidle {
namespace {

std::optional<double> SecondsPerUnit(std::string_view unit) {
  if (unit == "ms") {
    return 1e-3;
  }
  if (IsOneOf(unit, {"s", "sec", "secs", "second", "seconds"})) {
    return 1;
  }
  if (IsOneOf(unit, {"m", "min", "mins", "minute", "minutes"})) {
    return 60;
  }
  if (IsOneOf(unit, {"h", "hr", "hrs", "hour", "hours"})) {
    return 3600;
  }
  if (IsOneOf(unit, {"d", "day", "days"})) {
    return 86400;
  }
  if (IsOneOf(unit, {"w", "week", "weeks"})) {
    return 7 * 86400;
  }
  return std::nullopt;
}

std::optional<double> ClockSeconds(std::string_view text) {
  double days = 0;
  const bool has_days = text.contains('-');
  if (has_days) {
    const auto [before, after] = Cut(text, '-');
    if (!AllDigits(before)) {
      return std::nullopt;
    }
    days = ParseNumber(before).value_or(1e9);
    text = after;
  }
  double seconds = 0;
  int parts = 0;
  for (; !text.empty(); ++parts) {
    const auto [part, rest] = Cut(text, ':');
    const auto value = ParseNumber(part);
    if (!value || !IsDigit(part[0]) || (parts > 0 && *value >= 60)) {
      return std::nullopt;
    }
    seconds = seconds * 60 + *value;
    text = rest;
  }
  if (parts == 0 || parts > 3) {
    return std::nullopt;
  }
  // After a count of days the first part is hours, as in "2-12" and "2-12:30".
  return days * 86400 + (has_days ? seconds * std::pow(60, 3 - parts) : seconds);
}

}  // namespace

std::optional<Duration> DurationOf(double seconds) {
  if (!(seconds >= 0) || seconds > 100 * 365.25 * 86400) {
    return std::nullopt;
  }
  return Duration{std::llrint(seconds * 1e3)};
}

std::optional<Time> TimeOf(double epoch_seconds) {
  constexpr double kYear2100 = 4'102'444'800;
  if (!(epoch_seconds >= 0) || epoch_seconds > kYear2100) {
    return std::nullopt;
  }
  return Time{Duration{std::llrint(epoch_seconds * 1e3)}};
}

std::optional<Duration> ParseDuration(std::string_view text) {
  text = Trim(text);
  if (text.empty()) {
    return std::nullopt;
  }
  double seconds = 0;
  while (std::ranges::any_of(text, IsLetter)) {
    const auto number = ParseWithSuffix(text);
    if (!number || number->first < 0) {
      return std::nullopt;
    }
    text = number->second;
    const auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, IsLetter) - text.begin());
    const auto unit = SecondsPerUnit(Lower(text.substr(0, length)));
    if (!unit) {
      return std::nullopt;
    }
    seconds += number->first * *unit;
    text.remove_prefix(length);
    text = Trim(text.starts_with(',') ? text.substr(1) : text);
  }
  if (!text.empty()) {
    const auto clock = text.find_first_of(":-") == std::string_view::npos ? std::nullopt : ClockSeconds(text);
    if (!clock) {
      return std::nullopt;
    }
    seconds += *clock;
  }
  return DurationOf(seconds);
}

std::string FormatIso(Time time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date{day};
  const auto second = std::chrono::floor<std::chrono::seconds>(time - day).count();
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), second / 3600,
                     second / 60 % 60, second % 60);
}

std::string FormatDuration(Duration duration) {
  const double seconds = Seconds(duration);
  const auto tenths = [](double value) { return std::round(value * 10) / 10; };
  if (seconds < 120) {
    return fmt::format("{:.0f} s", seconds);
  }
  if (seconds < 7200) {
    return fmt::format("{:.0f} min", seconds / 60);
  }
  if (seconds < 2 * 86400) {
    return fmt::format("{:g} h", tenths(seconds / 3600));
  }
  return fmt::format("{:g} days", tenths(seconds / 86400));
}

}  // namespace unidle
