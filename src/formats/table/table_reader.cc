#include "formats/table/table_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/csv.h"
#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "formats/table/row_reader.h"

namespace unidle {
namespace {

struct Layout {
  std::string line;
  char delimiter = ',';
  std::vector<std::string> header;
  std::size_t score = 0;
};

bool IsReadable(const Columns& columns) { return columns.ListsJobs() || columns.ListsNodes(); }

Layout BestLayout(const std::vector<std::string>& lines, const ColumnMap& chosen) {
  Layout best;
  for (const std::string& line : lines) {
    for (const char delimiter : kDelimiters) {
      Layout layout{line, delimiter};
      if (!SplitCsv(line, delimiter, layout.header) || layout.header.size() < 2 ||
          layout.header.size() > limits::kColumns) {
        continue;
      }
      const Columns columns(layout.header, chosen);
      layout.score = 1 + columns.CountKnown() + (IsReadable(columns) ? kFieldCount : 0);
      if (line.starts_with("# ") && !IsReadable(columns)) {
        continue;
      }
      if (layout.score > best.score) {
        best = std::move(layout);
      }
    }
    if (best.score > kFieldCount) {
      break;
    }
  }
  return best;
}

Status CheckColumns(const Columns& columns, const std::vector<std::string>& header, const Input& input) {
  if (columns.ListsNodes() || (columns.ListsJobs() && columns.missing().empty())) {
    return {};
  }
  const std::string seen = Shorten(ForTerminal(Join(header, ", ")), 300);
  if (!columns.missing().empty()) {
    return InputError(
        fmt::format("{}: --columns names {}, but the columns are {}", input.name(), Quoted(columns.missing()), seen));
  }
  const bool counts_gpus = columns[Field::kGpus] || columns[Field::kGpuIndex];
  return UnusableError(fmt::format(
      "{}: no column gives the jobs' {}; name it with --columns {}=COLUMN. The columns are {}", input.name(),
      counts_gpus ? "duration, or start and end" : "GPU count", counts_gpus ? "duration" : "gpus", seen));
}

Status ReadDelimited(const Layout& layout, bool header_in_file, Input& input, Records& records) {
  const Columns columns(layout.header, records.options.columns);
  records.SetFormat(columns.ListsNodes() ? "node table" : "job table");
  UNIDLE_TRY(CheckColumns(columns, layout.header, input));
  while (header_in_file && input.NextLine().value_or(layout.line) != layout.line) {
  }
  RowReader reader(columns, layout.delimiter, input, records);
  const auto is_empty = [](const std::string& cell) { return cell.empty(); };
  std::vector<std::string> cells;
  while (const auto line = input.NextLine()) {
    const std::int64_t number = input.line();
    if (line->starts_with("# ") || *line == "#") {
      continue;
    }
    UNIDLE_TRY(SplitRecord(*line, layout.delimiter, input, cells));
    if (std::ranges::all_of(cells, is_empty) || cells == layout.header) {
      continue;
    }
    if (cells.size() > layout.header.size() &&
        !std::all_of(cells.begin() + std::ssize(layout.header), cells.end(), is_empty)) {
      records.Skip({"the row has more fields than the header", ""}, input, number);
    } else if (cells.size() < layout.header.size() && input.line_unterminated()) {
      records.Skip({"the last row is cut short", ""}, input, number);
    } else {
      UNIDLE_TRY(reader.Add(cells, number));
    }
  }
  UNIDLE_TRY(input.status());
  return reader.Finish();
}

}  // namespace

std::optional<Status> TryDelimitedTable(const std::vector<std::string>& head, Input& input, Records& records) {
  const Layout found = BestLayout(head, records.options.columns);
  if (found.score <= kFieldCount && !records.options.header.empty()) {
    Layout supplied = BestLayout({records.options.header}, records.options.columns);
    if (found.score > 0) {
      supplied.delimiter = found.delimiter;
    }
    return ReadDelimited(supplied, false, input, records);
  }
  // A line of prose with a comma in it is not a header.
  const bool wordy = std::ranges::any_of(found.header, [](const std::string& name) { return name.size() > 60; });
  if (found.score == 0 || (found.score < 3 && (wordy || found.line != head.front()))) {
    return std::nullopt;
  }
  return ReadDelimited(found, true, input, records);
}

void JsonTable::Add(Json row, std::int64_t line) {
  std::vector<std::string> cells(header_.size());
  for (const auto& [key, value] : row.Members()) {
    const auto column = static_cast<std::size_t>(std::ranges::find(header_, key) - header_.begin());
    if (column >= limits::kColumns) {
      continue;
    }
    if (column == header_.size()) {
      header_.emplace_back(key);
    }
    cells.resize(header_.size());
    cells[column] = Trim(value.Text());
    std::erase(cells[column], '\0');
  }
  rows_.emplace_back(Join(cells, std::string_view("\0", 1)), line);
}

bool JsonTable::IsHopeless(const Records& records) const {
  return rows_.size() == 10'000 && !IsReadable(Columns(header_, records.options.columns));
}

Status JsonTable::Read(const Input& input, Records& records) const {
  const Columns columns(header_, records.options.columns);
  if (std::ranges::count(header_, "traceEvents") > 0) {
    return UnusableError(input.name() + ": this is a trace, which unidle profile reads");
  }
  if (rows_.size() == 1 && std::ranges::count(header_, "schema") > 0 && std::ranges::count(header_, "kind") > 0 &&
      !IsReadable(columns)) {
    return UnusableError(input.name() + ": this is a report that unidle wrote; give the cluster's own exports");
  }
  if (columns.CountKnown() < 2 && records.options.columns.empty()) {
    return UnusableError(
        fmt::format("{}: this JSON is not from Slurm, Kubernetes or Prometheus, and its keys ({}) do not describe jobs",
                    input.name(), Shorten(ForTerminal(Join(header_, ", ")), 120)));
  }
  records.SetFormat(columns.ListsNodes() ? "node table" : "job table");
  UNIDLE_TRY(CheckColumns(columns, header_, input));
  RowReader reader(columns, ',', input, records);
  for (const auto& [row, line] : rows_) {
    const std::vector<std::string_view> cells = Split(row, '\0');
    UNIDLE_TRY(reader.Add({cells.begin(), cells.end()}, line));
  }
  return reader.Finish();
}

}  // namespace unidle
