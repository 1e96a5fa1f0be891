#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/slurm/table.h"

namespace unidle::slurm {

// Knows what each column's values look like, and so which of them can have held a delimiter.
class RowRepair {
 public:
  explicit RowRepair(const Header& header);

  // Joins surplus pieces, which must be consecutive views into one text, until there is one valid value a column.
  bool Fit(Row& pieces) const;
  // Whether a row that has too few pieces stops inside a column that may hold a line break.
  [[nodiscard]] bool MayContinue(const Row& pieces) const;
  [[nodiscard]] bool EndsInFreeText() const { return shapes_.back() == Shape::kFreeText; }

 private:
  enum class Shape : std::uint8_t { kWord, kFreeText, kTres, kList, kJobId, kState, kTime, kNumber };

  static Shape ShapeOf(std::string_view name);
  static bool Looks(Shape shape, std::string_view value);
  bool Assign(const Row& pieces, std::size_t column, std::size_t extra_used, Row& row,
              std::vector<bool>& dead_ends) const;

  std::vector<Shape> shapes_;
  bool commas_ = false;
};

}  // namespace unidle::slurm
