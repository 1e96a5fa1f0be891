#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/records.h"
#include "formats/table/columns.h"

namespace unidle {

// Reads the cells of one table's rows as people and spreadsheets write them. An empty cell is unknown.
// A value with two readings is never guessed: it sets `ambiguity`, which names the option that settles it.
class CellReader {
 public:
  CellReader(const Columns& columns, char delimiter, ReadOptions& options)
      : columns_(columns), delimiter_(delimiter), options_(options) {}

  void SetRow(const std::vector<std::string>& cells) { cells_ = &cells; }
  // Learns the order of day and month from the row, and says whether its dates can be read yet.
  bool SettlesDates();

  [[nodiscard]] bool Has(Field field) const { return columns_[field].has_value(); }
  [[nodiscard]] std::string_view Text(Field field) const;
  [[nodiscard]] std::string_view first() const { return cells_->empty() ? std::string_view() : cells_->front(); }
  Parsed<std::optional<double>> Amount(Field field);  // Memory in MiB, utilization as written.
  Parsed<Maybe<Time>> Moment(Field field);
  Parsed<Maybe<Duration>> Length(Field field);

  [[nodiscard]] const std::string& ambiguity() const { return ambiguity_; }
  // Whether every time so far would also make sense as a spreadsheet's count of days, or as YYYYMMDD.
  [[nodiscard]] bool LooksLikeSerialDates() const { return serial_dates_ > 0 && other_dates_ == 0; }
  [[nodiscard]] bool saw_percent_sign() const { return saw_percent_sign_; }

 private:
  std::optional<double> Number(std::string_view text);
  std::optional<Time> MomentFromNumber(double number, const std::string& unit);

  const Columns& columns_;
  char delimiter_;
  ReadOptions& options_;
  const std::vector<std::string>* cells_ = nullptr;
  DateOrder order_ = DateOrder::kUnknown;
  std::string ambiguity_;
  std::int64_t serial_dates_ = 0;
  std::int64_t other_dates_ = 0;
  bool saw_percent_sign_ = false;
};

}  // namespace unidle
