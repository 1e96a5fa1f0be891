#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/input.h"

namespace unidle {

// Those that a table may have, in the order in which they are tried.
constexpr std::string_view kDelimiters = ",;\t|";

// Splits one CSV record into trimmed cells, undoing quotes. Returns false while a quote is still open,
// which means that the record goes on in the next line.
bool SplitCsv(std::string_view record, char delimiter, std::vector<std::string>& cells);
// The same for the line that `input` last returned, reading on while a quoted cell is open.
Status SplitRecord(std::string_view line, char delimiter, Input& input, std::vector<std::string>& cells);

// Whether the cell names a row of totals, as spreadsheets add below their data.
bool IsTotalsLabel(std::string_view cell);

}  // namespace unidle
