#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/time.h"

namespace unidle {

class TimeZone;

// How to read a date such as 01/02/2026.
enum class DateOrder : std::uint8_t { kUnknown, kDayFirst, kMonthFirst };

// Reads timestamps as tools and people write them. Those without an offset are in one chosen zone.
class TimeReader {
 public:
  TimeReader() = default;  // UTC, by assumption.
  static Result<TimeReader> InZone(const std::string& name);

  // Epoch seconds (or ms, us, ns, told by their size), or a date with an optional clock time and offset.
  // A clock time that the zone repeats is read as the earlier one.
  std::optional<Time> Parse(std::string_view text, DateOrder order = DateOrder::kUnknown);
  std::optional<Time> FromNumber(double epoch);
  Time FromLocal(Duration since_local_epoch);
  // The second moment with the same clock time where clocks went back, else `time`.
  [[nodiscard]] Time LaterReading(Time time) const;

  // Whether times with and without an offset were both read, while nobody said which zone the latter are in.
  [[nodiscard]] bool MixesAssumedZone() const { return zone_ == nullptr && saw_local_ && saw_absolute_; }

 private:
  const TimeZone* zone_ = nullptr;
  Span cached_local_ = kNever;  // Clock times that all have `cached_offset_`.
  Duration cached_offset_{};
  bool saw_local_ = false;
  bool saw_absolute_ = false;
};

// Whether the text starts with a date whose day and month could be swapped, as in 01/02/2026.
bool NeedsDateOrder(std::string_view text);
// The order that such a date proves, by holding a number over 12.
DateOrder ProvenDateOrder(std::string_view text);

}  // namespace unidle
