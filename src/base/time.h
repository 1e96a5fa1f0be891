#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace unidle {

using Duration = std::chrono::milliseconds;
using Time = std::chrono::sys_time<Duration>;

// Far enough out to bound any input, near enough that differences cannot overflow.
constexpr Time kDistantPast{Duration{-(std::int64_t{1} << 50U)}};
constexpr Time kDistantFuture{Duration{std::int64_t{1} << 50U}};

constexpr double Hours(Duration duration) { return static_cast<double>(duration.count()) * (1 / 3.6e6); }
constexpr double Seconds(Duration duration) { return static_cast<double>(duration.count()) / 1e3; }
constexpr double EpochSeconds(Time time) { return Seconds(time.time_since_epoch()); }
// Nothing for a negative length or one over a century.
std::optional<Duration> DurationOf(double seconds);
// Nothing before 1970 or after 2100.
std::optional<Time> TimeOf(double epoch_seconds);

// A half-open stretch of time.
struct Span {
  Time from;
  Time to;

  [[nodiscard]] constexpr bool empty() const { return to <= from; }
  [[nodiscard]] constexpr Duration length() const { return empty() ? Duration{} : to - from; }
  [[nodiscard]] constexpr bool Contains(Time time) const { return from <= time && time < to; }
  [[nodiscard]] constexpr Span Within(Span other) const { return {std::max(from, other.from), std::min(to, other.to)}; }
  constexpr void Include(Time time) {
    from = std::min(from, time);
    to = std::max(to, time);
  }
  auto operator<=>(const Span&) const = default;
};

constexpr Span kNever{kDistantFuture, kDistantPast};  // Grows through Include.
constexpr Span kAlways{kDistantPast, kDistantFuture};

// An optional Time or Duration in eight bytes, since a history holds millions of them.
template <typename T>
class Maybe {
 public:
  constexpr Maybe() = default;
  constexpr Maybe(T value) : value_(value) {}
  constexpr Maybe(std::optional<T> value) : value_(value.value_or(T::min())) {}

  constexpr explicit operator bool() const { return value_ != T::min(); }
  constexpr T operator*() const { return value_; }
  [[nodiscard]] constexpr T value_or(T other) const { return *this ? value_ : other; }
  auto operator<=>(const Maybe&) const = default;

 private:
  T value_ = T::min();
};

// "90s", "30m", "1.5h", "7d", "1h30m", "2 days", "1 day, 2:03:04", "D-HH:MM:SS", "HH:MM:SS" or "MM:SS.mmm".
// A bare number is refused, because its unit is the caller's to know.
std::optional<Duration> ParseDuration(std::string_view text);

std::string FormatIso(Time time);               // 2026-01-05T10:00:00Z
std::string FormatDuration(Duration duration);  // 45 s, 12 min, 3.5 h, 30 days
inline std::string FormatDurationOf(double seconds) { return FormatDuration(DurationOf(seconds).value_or(Duration{})); }

}  // namespace unidle
