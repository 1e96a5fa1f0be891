#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "formats/records.h"

// Any table of jobs, or of nodes.
namespace unidle {

// Reads CSV or TSV if one of the `head` lines is such a table's header; otherwise returns nothing.
std::optional<Status> TryDelimitedTable(const std::vector<std::string>& head, Input& input, Records& records);

// Collects rows that come as JSON objects. Rows may leave keys out, so the columns are known only at the end.
class JsonTable {
 public:
  void Add(Json row, std::int64_t line);
  [[nodiscard]] bool empty() const { return rows_.empty(); }
  // Whether the first rows already show that this is no table of ours.
  [[nodiscard]] bool IsHopeless(const Records& records) const;
  Status Read(const Input& input, Records& records) const;

 private:
  std::vector<std::string> header_;
  std::vector<std::pair<std::string, std::int64_t>> rows_;  // Cells end in NUL. With the row's line.
};

}  // namespace unidle
