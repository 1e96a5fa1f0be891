#include "base/time_reader.h"

#include <array>
#include <cmath>

#include "base/text.h"
#include "base/time_zone.h"

namespace unidle {
namespace {

using std::chrono::hours;
using std::chrono::minutes;

struct Number {
  int value = 0;
  std::size_t digits = 0;
};

Number TakeNumber(std::string_view& text, std::size_t most_digits = 8) {
  Number number;
  for (; !text.empty() && IsDigit(text[0]) && number.digits < most_digits; text.remove_prefix(1)) {
    number.value = number.value * 10 + (text[0] - '0');
    ++number.digits;
  }
  return number;
}

bool Take(std::string_view& text, char c) {
  const bool found = text.starts_with(c);
  text.remove_prefix(found ? 1 : 0);
  return found;
}

// The parts of a timestamp, in the order written.
struct Parts {
  std::array<Number, 3> date{};
  std::size_t date_count = 0;
  int named_month = 0;
  bool dotted = false;
  std::optional<Duration> clock;
  std::optional<Duration> offset;
};

bool TakeClock(Number hour, std::string_view& text, Parts& parts) {
  const Number minute = TakeNumber(text, 2);
  const Number second = Take(text, ':') ? TakeNumber(text, 2) : Number{0, 2};
  Duration fraction{};
  if (text.size() > 1 && (text[0] == '.' || text[0] == ',') && IsDigit(text[1])) {
    text.remove_prefix(1);
    for (int weight = 100; !text.empty() && IsDigit(text[0]); weight /= 10, text.remove_prefix(1)) {
      fraction += Duration{(text[0] - '0') * weight};
    }
  }
  if (parts.clock || minute.digits != 2 || second.digits != 2 || minute.value > 59 || second.value > 60) {
    return false;
  }
  parts.clock = hours{hour.value} + minutes{minute.value} + std::chrono::seconds{second.value} + fraction;
  return *parts.clock <= hours{24};
}

bool TakeOffset(std::string_view& text, Parts& parts) {
  const int sign = text[0] == '-' ? -1 : 1;
  text.remove_prefix(1);
  const Number hour = TakeNumber(text, 2);
  Take(text, ':');
  const Number minute = TakeNumber(text, 2);
  parts.offset = sign * (hours{hour.value} + minutes{minute.value});
  return hour.digits > 0 && hour.value <= 14 && minute.value < 60;
}

bool TakeWord(std::string_view& text, Parts& parts) {
  const auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, IsLetter) - text.begin());
  const std::string word = Lower(text.substr(0, length));
  text.remove_prefix(length);
  if (word == "t") {
    return true;
  }
  if (IsOneOf(word, {"z", "utc", "gmt"})) {
    parts.offset = parts.offset.value_or(Duration{});
    return true;
  }
  if ((word == "am" || word == "pm") && parts.clock && *parts.clock < hours{13}) {
    parts.clock = *parts.clock % hours{12} + hours{word == "pm" ? 12 : 0};
    return true;
  }
  const std::string_view stem = std::string_view(word).substr(0, 3);
  const std::size_t month = std::string_view("jan feb mar apr may jun jul aug sep oct nov dec").find(stem);
  if (stem.size() == 3 && month != std::string_view::npos) {
    parts.named_month = static_cast<int>(month / 4) + 1;
    return true;
  }
  return IsOneOf(stem, {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th", "at"});
}

std::optional<Parts> ReadParts(std::string_view text) {
  Parts parts;
  while (!text.empty()) {
    bool ok = true;
    if (IsDigit(text[0])) {
      const Number number = TakeNumber(text);
      if (Take(text, ':')) {
        ok = TakeClock(number, text, parts);
      } else if (ok = parts.date_count < parts.date.size(); ok) {
        parts.date[parts.date_count++] = number;
      }
    } else if (IsLetter(text[0])) {
      ok = TakeWord(text, parts);
    } else if (parts.clock && (text[0] == '+' || text[0] == '-')) {
      ok = TakeOffset(text, parts);
    } else {
      ok = std::string_view(" -/.,_").contains(text[0]);
      parts.dotted |= text[0] == '.';
      text.remove_prefix(1);
    }
    if (!ok) {
      return std::nullopt;
    }
  }
  return parts;
}

std::optional<std::chrono::sys_days> DayOf(const Parts& parts, DateOrder order) {
  const auto [a, b, c] = parts.date;
  std::array<int, 3> ymd{};
  if (parts.date_count != (parts.named_month != 0 ? 2U : 3U)) {
    return std::nullopt;
  }
  if (parts.named_month != 0) {
    ymd = a.digits == 4 ? std::array{a.value, parts.named_month, b.value}
                        : std::array{b.value, parts.named_month, a.value};
  } else if (a.digits == 4) {
    ymd = {a.value, b.value, c.value};
  } else if (order == DateOrder::kMonthFirst && !parts.dotted) {
    ymd = {c.value, a.value, b.value};
  } else if (order == DateOrder::kDayFirst || parts.dotted || a.value == b.value) {
    ymd = {c.value, b.value, a.value};
  } else {
    return std::nullopt;
  }
  const int year = ymd[0] < 70 ? ymd[0] + 2000 : ymd[0];
  if (year < 1970 || year > 2099 || ymd[1] > 12 || ymd[2] > 31) {
    return std::nullopt;
  }
  const std::chrono::year_month_day date = std::chrono::year{year} / ymd[1] / ymd[2];
  return date.ok() ? std::optional<std::chrono::sys_days>(date) : std::nullopt;
}

// The first two numbers of a date such as 1/2/2026 or 01-02-26.
std::optional<std::pair<int, int>> SwappableNumbers(std::string_view text) {
  const Number first = TakeNumber(text);
  if (first.digits == 0 || first.digits > 2 || !(Take(text, '/') || Take(text, '-'))) {
    return std::nullopt;
  }
  const Number second = TakeNumber(text);
  if (second.digits == 0 || !(Take(text, '/') || Take(text, '-'))) {
    return std::nullopt;
  }
  return std::pair(first.value, second.value);
}

}  // namespace

Result<TimeReader> TimeReader::InZone(const std::string& name) {
  TimeReader reader;
  reader.zone_ = UNIDLE_TRY(TimeZone::Find(name));
  return reader;
}

std::optional<Time> TimeReader::FromNumber(double epoch) {
  saw_absolute_ = true;
  constexpr double kYear2000 = 946'684'800;
  if (const auto time = TimeOf(epoch)) {
    return time;
  }
  for (const double per_second : {1e3, 1e6, 1e9}) {
    const auto time = TimeOf(epoch / per_second);
    if (time && epoch / per_second >= kYear2000) {
      return time;
    }
  }
  return std::nullopt;
}

Time TimeReader::FromLocal(Duration since_local_epoch) {
  saw_local_ = true;
  const Time local{since_local_epoch};
  if (zone_ == nullptr) {
    return local;
  }
  if (!cached_local_.Contains(local)) {
    const TimeZone::Offset offset = zone_->OffsetOf(local);
    cached_offset_ = offset.ahead;
    // A day's margin keeps the hours around a clock change out of the cache.
    cached_local_ = {offset.clock.from + hours{24}, offset.clock.to - hours{24}};
  }
  return local - cached_offset_;
}

Time TimeReader::LaterReading(Time time) const { return zone_ == nullptr ? time : zone_->LaterReading(time); }

std::optional<Time> TimeReader::Parse(std::string_view text, DateOrder order) {
  const bool iso = text.size() > 4 && text[4] == '-';
  if (const auto number = iso ? std::nullopt : ParseNumber(text)) {
    return FromNumber(*number);
  }
  const auto parts = ReadParts(text);
  const auto day = parts ? DayOf(*parts, order) : std::nullopt;
  if (!parts || !day) {
    return std::nullopt;
  }
  const Duration written = day->time_since_epoch() + parts->clock.value_or(Duration{});
  if (!parts->offset) {
    return FromLocal(written);
  }
  saw_absolute_ = true;
  return Time{written - *parts->offset};
}

bool NeedsDateOrder(std::string_view text) {
  const auto numbers = SwappableNumbers(text);
  return numbers && numbers->first != numbers->second;
}

DateOrder ProvenDateOrder(std::string_view text) {
  const auto numbers = SwappableNumbers(text);
  if (!numbers || (numbers->first > 12) == (numbers->second > 12)) {
    return DateOrder::kUnknown;
  }
  return numbers->first > 12 ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

}  // namespace unidle
