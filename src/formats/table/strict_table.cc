#include "formats/table/strict_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/csv.h"
#include "base/escape.h"
#include "base/input_limits.h"

namespace unidle {
namespace {

// In a whole number, a mark before each last three digits can only be a thousands separator. "8.000" could also be 8.
std::optional<double> ParseWhole(std::string_view text, std::int64_t most) {
  std::string digits;
  std::size_t since_mark = 0;
  bool grouped = false;
  bool regular = true;
  for (const char c : text) {
    if (IsDigit(c)) {
      digits += c;
      ++since_mark;
    } else if (since_mark > 0) {
      regular &= grouped ? since_mark == 3 : since_mark <= 3 && digits[0] != '0';
      grouped = true;
      since_mark = 0;
    }
  }
  const bool only_marks = text.find_first_not_of("0123456789.,' \xC2\xA0\xE2\x80\xAF\x99") == std::string_view::npos;
  if (const auto number = ParseNumber(digits);
      only_marks && grouped && regular && since_mark == 3 && number <= static_cast<double>(most)) {
    return number;
  }
  std::string plain(text);
  std::ranges::replace(plain, ',', '.');
  return ParseNumber(plain);
}

}  // namespace

Result<StrictTable> StrictTable::From(Input input, Words key, std::string_view expected) {
  constexpr int kMostTitleLines = 50;
  StrictTable table(std::move(input));
  while (const auto line = table.input_.NextLine()) {
    for (const char delimiter : kDelimiters) {
      if (SplitCsv(*line, delimiter, table.header_) && table.header_.size() <= limits::kColumns && table.Find(key)) {
        table.delimiter_ = delimiter;
        table.line_ = table.input_.line();
        return table;
      }
    }
    if (table.input_.line() > kMostTitleLines) {
      break;
    }
  }
  UNIDLE_TRY(table.input_.status());
  return InputError(table.input_.At(1, fmt::format("expected a header such as {}", expected)));
}

StrictTable::Column StrictTable::Find(Words names) const {
  for (const std::string_view name : names) {
    if (const auto found = std::ranges::find(header_, Squash(name), Squash); found != header_.end()) {
      return *asked_.insert(static_cast<std::size_t>(found - header_.begin())).first;
    }
  }
  return std::nullopt;
}

std::vector<std::string> StrictTable::UnaskedColumns() const {
  std::vector<std::string> names;
  for (std::size_t column = 0; column < header_.size(); ++column) {
    if (!asked_.contains(column) && !header_[column].empty()) {
      names.push_back(RepairUtf8(header_[column]));
    }
  }
  return names;
}

Result<bool> StrictTable::Next() {
  const auto is_empty = [](const std::string& cell) { return cell.empty(); };
  while (const auto line = input_.NextLine()) {
    line_ = input_.line();
    if (line->starts_with("# ") || *line == "#" || line->starts_with("```")) {
      continue;
    }
    UNIDLE_TRY(SplitRecord(*line, delimiter_, input_, cells_));
    if (std::ranges::all_of(cells_, is_empty) || cells_ == header_) {
      continue;
    }
    if (cells_.size() > header_.size() && !std::all_of(cells_.begin() + std::ssize(header_), cells_.end(), is_empty)) {
      return Fault("the row has more fields than the header");
    }
    if (IsTotalsLabel(cells_[0])) {
      return Fault("this looks like a row of totals; remove it, or rename " + Quoted(cells_[0]));
    }
    if (cells_.size() < header_.size() && input_.line_unterminated()) {
      return Fault("the last row is cut short");
    }
    return true;
  }
  UNIDLE_TRY(input_.status());
  return false;
}

std::string_view StrictTable::Text(Column column) const {
  return column && *column < cells_.size() ? std::string_view(cells_[*column]) : std::string_view();
}

Result<std::optional<double>> StrictTable::Amount(Column column) const {
  std::string text(Text(column));
  for (const std::string_view sign :
       {"$", "\xE2\x82\xAC", "\xC2\xA3", "\xC2\xA0", "\xE2\x80\xAF", " ", "'", "\xE2\x80\x99"}) {
    for (std::size_t at = text.find(sign); at != std::string::npos; at = text.find(sign)) {
      text.erase(at, sign.size());
    }
  }
  if (text.empty() || IsOneOf(Lower(text), {"nan", "n/a", "null", "none", "-"})) {
    return std::nullopt;
  }
  const std::size_t comma = text.rfind(',');
  const std::size_t point = text.rfind('.');
  // Semicolons part the cells where the decimal mark is a comma. The other mark, before three digits, could be either.
  const std::size_t other = delimiter_ == ';' ? point : comma;
  if (std::max(comma, point) == std::string::npos && other <= 3 && other + 4 == text.size() && text[0] != '0') {
    return Fault(fmt::format(
        "{} is {}, which could be read in two ways; write it without a thousands mark, or with a fourth decimal",
        ForTerminal(header_[*column]), Quoted(Text(column))));
  }
  if (comma != std::string::npos) {
    std::erase(text, point != std::string::npos && point > comma ? ',' : '.');
    std::ranges::replace(text, ',', '.');
  }
  const std::optional<double> number = ParseNumber(text);
  if (!number || *number < 0 || *number > 1e9) {
    return Fault(fmt::format("{} is {}; write a number from 0 to 1,000,000,000", ForTerminal(header_[*column]),
                             Quoted(Text(column))));
  }
  return number;
}

Result<std::int64_t> StrictTable::Whole(Column column, std::int64_t most, std::optional<std::int64_t> otherwise) const {
  const std::string_view text = Text(column);
  if (text.empty() && otherwise) {
    return *otherwise;
  }
  const std::optional<double> number = ParseWhole(text, most);
  if (!number || *number < 0 || *number > static_cast<double>(most) || *number != std::floor(*number)) {
    return Fault(fmt::format("{} is {}; write a whole number from 0 to {}", ForTerminal(header_[column.value_or(0)]),
                             text.empty() ? "empty" : Quoted(text), FormatAmount(static_cast<double>(most))));
  }
  return static_cast<std::int64_t>(*number);
}

}  // namespace unidle
