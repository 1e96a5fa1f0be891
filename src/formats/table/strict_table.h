#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/input.h"
#include "base/text.h"

namespace unidle {

// A delimited file with known column names, in which every row counts: one that cannot be read is an error.
class StrictTable {
 public:
  using Column = std::optional<std::size_t>;

  // The header is the first line that has a column with one of the names in `key`.
  static Result<StrictTable> From(Input input, Words key, std::string_view expected);

  // Names are compared by their letters and digits alone.
  [[nodiscard]] Column Find(Words names) const;
  // Those that Find has never given.
  [[nodiscard]] std::vector<std::string> UnaskedColumns() const;
  // Moves to the next row; false at the end.
  Result<bool> Next();

  [[nodiscard]] std::string_view Text(Column column) const;
  // A whole number from 0 to `most`; `otherwise` stands for an empty cell or a missing column.
  [[nodiscard]] Result<std::int64_t> Whole(Column column, std::int64_t most,
                                           std::optional<std::int64_t> otherwise) const;
  // A number from 0 up, such as 2.5, 2,5 or $2.50. Nothing for an empty cell or a missing column.
  [[nodiscard]] Result<std::optional<double>> Amount(Column column) const;
  [[nodiscard]] std::unexpected<Error> Fault(std::string_view cause) const {
    return InputError(input_.At(line_, cause));
  }

 private:
  explicit StrictTable(Input input) : input_(std::move(input)) {}

  Input input_;
  char delimiter_ = ',';
  std::int64_t line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
  mutable std::set<std::size_t> asked_;
};

}  // namespace unidle
