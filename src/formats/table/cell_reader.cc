#include "formats/table/cell_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr double kSerialOf1970 = 25569;  // Spreadsheets count days from the end of 1899.

// Whether every part between marks, after the first, has three digits.
bool IsGrouped(std::string_view text, char mark) {
  const std::vector<std::string_view> groups = Split(text, mark);
  return AllDigits(groups[0]) && groups[0].size() <= 3 && groups[0][0] != '0' &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](std::string_view group) { return group.size() == 3 && AllDigits(group); });
}

}  // namespace

std::string_view CellReader::Text(Field field) const {
  const auto column = columns_[field];
  if (!column || *column >= cells_->size()) {
    return {};
  }
  const std::string_view text = (*cells_)[*column];
  const bool placeholder =
      field < Field::kUser && field > Field::kName && text.size() < 8 && !text.empty() && !IsDigit(text[0]) &&
      IsOneOf(Lower(text), {"na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "-", "\\n"});
  return placeholder ? std::string_view() : text;
}

bool CellReader::SettlesDates() {
  bool needs_order = false;
  for (const Field field : {Field::kSubmit, Field::kStart, Field::kEnd}) {
    const std::string& unit = columns_.Unit(field);
    if (unit == "dmy" || unit == "mdy") {
      order_ = unit == "dmy" ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
    }
    if (order_ == DateOrder::kUnknown) {
      order_ = ProvenDateOrder(Text(field));
    }
    needs_order |= NeedsDateOrder(Text(field));
  }
  return !needs_order || order_ != DateOrder::kUnknown;
}

std::optional<double> CellReader::Number(std::string_view text) {
  const bool plain_file = delimiter_ != ';' && options_.decimal_mark != ',';
  if (const auto number = ParseNumber(text); number && (plain_file || !text.contains('.'))) {
    return number;
  }
  if (text.find_first_not_of("0123456789.,' \xC2\xA0\xE2\x80\xAF\x99") != std::string_view::npos) {
    return ParseNumber(text);
  }
  std::string digits(text);
  std::erase_if(digits, [](char c) { return !IsDigit(c) && c != '.' && c != ','; });
  const std::size_t last = digits.find_last_of(".,");
  if (last == std::string::npos) {
    return ParseNumber(digits);
  }
  const char mark = digits[last];
  bool groups = IsGrouped(digits, mark);
  if (groups && digits.find(mark) == last) {
    const auto decimal_mark = delimiter_ == ',' ? options_.decimal_mark.value_or('.') : options_.decimal_mark;
    if (!decimal_mark) {
      ambiguity_ = Quoted(text) + " has two readings; give --decimal comma or --decimal point";
    }
    groups = decimal_mark != mark;
  }
  const char separator = groups == (mark == ',') ? ',' : '.';
  if (digits.contains(separator) && !IsGrouped(groups ? digits : digits.substr(0, last), separator)) {
    return std::nullopt;
  }
  std::erase(digits, separator);
  std::ranges::replace(digits, ',', '.');
  return ParseNumber(digits);
}

Parsed<std::optional<double>> CellReader::Amount(Field field) {
  std::string_view text = Text(field);
  if (text.empty()) {
    return std::nullopt;
  }
  double factor = columns_.Unit(field) == "milli" ? 1e-3 : 1;
  if (field == Field::kMemory) {
    const std::size_t end = text.find_last_of("0123456789") + 1;
    factor = MibPerUnit(end < text.size() ? Lower(Trim(text.substr(end))) : columns_.Unit(field))
                 .value_or(end < text.size() ? -1 : 1);
    text = text.substr(0, end);
  } else if (field == Field::kUtilization && text.ends_with('%')) {
    saw_percent_sign_ = true;
    text = Trim(text.substr(0, text.size() - 1));
  }
  const auto number = Number(text);
  if (!number || *number < 0 || factor < 0 || *number * factor > 1e12) {
    return Unreadable(fmt::format("{} is not a number in range", NameOf(field)), Text(field));
  }
  return *number * factor;
}

std::optional<Time> CellReader::MomentFromNumber(double number, const std::string& unit) {
  if (unit == "excel") {
    const auto local = TimeOf(std::round((number - kSerialOf1970) * 86400));
    return local ? std::optional(options_.times.FromLocal(local->time_since_epoch())) : std::nullopt;
  }
  const auto as_date = [&] {
    const std::string digits = number >= 19'900'101 && number < 21'000'000 ? fmt::format("{}", number) : "";
    return digits.size() == 8 ? options_.times.Parse(
                                    fmt::format("{}-{}-{}", digits.substr(0, 4), digits.substr(4, 2), digits.substr(6)))
                              : std::nullopt;
  };
  if (unit == "ymd") {
    return as_date();
  }
  if (const auto seconds = SecondsPerUnit(unit)) {
    return TimeOf(number * *seconds);
  }
  constexpr double kSerialOf2010 = 40179;
  constexpr double kSerialOf2040 = 51136;
  ++((number >= kSerialOf2010 && number < kSerialOf2040) || as_date() ? serial_dates_ : other_dates_);
  const auto time = options_.times.FromNumber(number);
  if (!time && number > 0) {
    ambiguity_ = fmt::format(
        "the time {} is in no unit that its size shows; name one, as in --columns submit=COLUMN:us", number);
  }
  return time;
}

Parsed<Maybe<Time>> CellReader::Moment(Field field) {
  const std::string_view text = Text(field);
  if (text.empty()) {
    return Maybe<Time>();
  }
  const auto number = text.size() > 4 && text[4] == '-' ? std::nullopt : Number(text);
  const std::string& unit = columns_.Unit(field);
  const auto time = number ? MomentFromNumber(*number, unit)
                           : options_.times.Parse(unit == "utc" ? std::string(text) + " Z" : text, order_);
  if (!time) {
    return Unreadable(fmt::format("{} is not a time", NameOf(field)), text);
  }
  return Maybe<Time>(time);
}

Parsed<Maybe<Duration>> CellReader::Length(Field field) {
  const std::string_view text = Text(field);
  if (text.empty() || (field == Field::kLimit && IsLetter(text[0]))) {
    return Maybe<Duration>();
  }
  const auto unit = SecondsPerUnit(columns_.Unit(field));
  const auto number = Number(text);
  auto length = number ? DurationOf(*number * unit.value_or(1)) : ParseDuration(text);
  if (length && std::ranges::count(text, ':') == 1 && !ContainsAny(text, {"-", "."})) {
    if (!unit) {
      ambiguity_ = fmt::format("{} may be hours or minutes first; say which with --columns {}=COLUMN:h or :min",
                               Quoted(text), NameOf(field));
    }
    if (unit == 3600) {
      *length *= 60;
    }
  }
  if (!length) {
    return Unreadable(fmt::format("{} is not a duration", NameOf(field)), text);
  }
  return Maybe<Duration>(length);
}

}  // namespace unidle
