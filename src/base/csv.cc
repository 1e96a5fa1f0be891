#include "base/csv.h"

#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

// Moves a quoted value, whose opening quote starts `rest`, into `cell`. False if it is not closed.
bool TakeQuoted(std::string_view& rest, std::string& cell) {
  do {
    const std::size_t close = rest.find('"', 1);
    if (close == std::string_view::npos) {
      return false;
    }
    cell += rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (rest.starts_with('"')) {
      cell += '"';
    }
  } while (rest.starts_with('"'));
  return true;
}

// Also drops the no-break spaces that come with cells pasted from web pages.
std::string_view TrimCell(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (text = Trim(text); text.starts_with(kNoBreakSpace);) {
    text = Trim(text.substr(2));
  }
  while (text.ends_with(kNoBreakSpace)) {
    text = Trim(text.substr(0, text.size() - 2));
  }
  return text;
}

}  // namespace

bool SplitCsv(std::string_view record, char delimiter, std::vector<std::string>& cells) {
  std::size_t count = 0;
  for (bool more = true; more; ++count) {
    if (cells.size() <= count) {
      cells.emplace_back();
    }
    std::string& cell = cells[count];
    cell.clear();
    while (record.starts_with(' ')) {
      record.remove_prefix(1);
    }
    if (record.starts_with("=\"")) {
      record.remove_prefix(1);  // A spreadsheet's way to force text.
    }
    if (record.starts_with('"')) {
      if (!TakeQuoted(record, cell)) {
        return false;
      }
      cell = std::string(TrimCell(cell));
    }
    const std::size_t end = record.find(delimiter);
    more = end != std::string_view::npos;
    cell += TrimCell(record.substr(0, end));
    record.remove_prefix(more ? end + 1 : record.size());
  }
  cells.resize(count);
  return true;
}

Status SplitRecord(std::string_view line, char delimiter, Input& input, std::vector<std::string>& cells) {
  constexpr std::int64_t kMostLines = 500;
  if (SplitCsv(line, delimiter, cells)) {
    return {};
  }
  const std::int64_t first_line = input.line();
  std::string record(line);
  while (input.line() < first_line + kMostLines && record.size() < limits::kLineBytes) {
    const auto next = input.NextLine();
    if (!next) {
      break;
    }
    (record += '\n') += *next;
    // The line begins inside a quote, so it alone tells whether the record ends.
    if (next->contains('"') && SplitCsv('"' + std::string(*next), delimiter, cells) &&
        SplitCsv(record, delimiter, cells)) {
      return {};
    }
  }
  return InputError(input.At(first_line, "a quote is opened and never closed"));
}

bool IsTotalsLabel(std::string_view cell) {
  return IsOneOf(Squash(cell), {"total", "totals", "subtotal", "grandtotal", "sum"});
}

}  // namespace unidle
