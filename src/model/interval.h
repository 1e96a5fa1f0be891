#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace unidle {

// A time or a length in a trace. A double cannot hold nanoseconds since 1970.
using Nanos = std::int64_t;

constexpr Nanos kMicrosecond = 1'000;
constexpr Nanos kMillisecond = 1'000'000;
constexpr Nanos kSecond = 1'000'000'000;

constexpr double Share(Nanos part, Nanos whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}
constexpr double ToSeconds(Nanos length) { return Share(length, kSecond); }

// Half-open.
struct Interval {
  Nanos from = 0;
  Nanos to = 0;

  [[nodiscard]] constexpr bool empty() const { return to <= from; }
  [[nodiscard]] constexpr Nanos length() const { return empty() ? 0 : to - from; }
  [[nodiscard]] constexpr bool Contains(Nanos time) const { return from <= time && time < to; }
  [[nodiscard]] constexpr Interval Within(Interval other) const {
    return {std::max(from, other.from), std::min(to, other.to)};
  }
  constexpr void Include(Interval other) { *this = {std::min(from, other.from), std::max(to, other.to)}; }
  auto operator<=>(const Interval&) const = default;
};

constexpr Interval kNoInterval{INT64_MAX, INT64_MIN};  // Grows through Include.

// A set of instants, as intervals that are in order and do not touch.
class Intervals {
 public:
  static Intervals Of(std::vector<Interval> unordered);

  void Reserve(std::size_t count) { parts_.reserve(count); }
  // `part` may not start before any that was added earlier.
  void Append(Interval part) {
    if (!parts_.empty() && part.from <= parts_.back().to) {
      parts_.back().to = std::max(parts_.back().to, part.to);
    } else if (!part.empty()) {
      parts_.push_back(part);
    }
  }

  [[nodiscard]] const std::vector<Interval>& parts() const { return parts_; }
  [[nodiscard]] std::span<const Interval> Touching(Interval window) const;
  [[nodiscard]] Nanos Length() const;
  [[nodiscard]] Nanos LengthWithin(Interval window) const;
  [[nodiscard]] Intervals Without(const Intervals& other) const;
  [[nodiscard]] Intervals With(const Intervals& other) const;

 private:
  std::vector<Interval> parts_;
};

}  // namespace unidle
