#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "formats/records.h"

// The tables that sacct, sacctmgr, sinfo and squeue print: delimited, fixed-width or aligned under their headings.
namespace unidle::slurm {

struct Header {
  std::string line;
  std::string delimiter;           // Empty where columns are set apart by spaces.
  std::vector<std::string> names;  // Squashed.
  bool supplied = false;           // Given by the user; the file does not hold it.

  static Header Parse(std::string_view line);
  // The column of the first of `wanted` that is present.
  [[nodiscard]] std::optional<std::size_t> Find(Words wanted) const;
  [[nodiscard]] bool Has(Words wanted) const { return Find(wanted).has_value(); }
};

using Row = std::vector<std::string_view>;

// A column's value, or a view with no data where the table lacks the column.
inline std::string_view Cell(const Row& row, std::optional<std::size_t> column) {
  return column ? row[*column] : std::string_view();
}

// Visits each row after the header, and counts it as read or skipped. Slurm escapes nothing, so rows whose free text
// holds the delimiter or a line break are put back together from what the other columns must look like.
Status ReadRows(Input& input, const Header& header, Records& records,
                const std::function<Parsed<void>(const Row&)>& visit);

}  // namespace unidle::slurm
