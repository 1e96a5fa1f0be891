#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/table/cell_reader.h"

namespace unidle {

// Turns the rows of one table into runs, or into nodes where it lists machines.
class RowReader {
 public:
  RowReader(const Columns& columns, char delimiter, const Input& input, Records& records);

  // A fault of one row is counted. An error means that the whole table is in doubt.
  Status Add(const std::vector<std::string>& cells, std::int64_t line);
  Status Finish();

 private:
  Status AddSettled(std::int64_t line);
  Parsed<void> ReadNode();
  Parsed<void> ReadRun(std::int64_t line);
  Parsed<Maybe<Duration>> ReadDuration(const Run& run);
  Parsed<void> ReadTimes(Run& run);
  Parsed<void> ReadGpus(Run& run);
  void NameByContent(Run& run, std::int64_t line);
  void ScaleUtilization();

  const Columns& columns_;
  const Input& input_;
  Records& records_;
  CellReader cells_;
  std::size_t first_run_;
  double highest_utilization_ = 0;
  bool fractional_utilization_ = false;
  std::map<std::string, std::size_t> node_rows_;  // Where in the records each node of this table is.
  // Rows wait here until some date shows whether days or months come first.
  std::vector<std::pair<std::vector<std::string>, std::int64_t>> deferred_;
  std::unordered_map<std::size_t, std::uint32_t> times_seen_;
};

}  // namespace unidle
