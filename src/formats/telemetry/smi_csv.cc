#include <algorithm>
#include <map>

#include "base/csv.h"
#include "base/text.h"
#include "formats/telemetry/readers.h"
#include "formats/telemetry/series_sink.h"

namespace unidle {
namespace {

using Cells = std::vector<std::string>;

constexpr auto kReadings = std::to_array<NamedMetric>({
    {"utilization.gpu", Metric::kGpuUtil, 0.01},
    {"memory.used", Metric::kMemoryUsedMib},
    {"memory.free", Metric::kMemoryFreeMib},
    {"memory.total", Metric::kMemoryTotalMib},
    {"power.draw", Metric::kPowerW},
    {"power.limit", Metric::kPowerLimitW},
    {"ecc.errors.uncorrected.volatile.total", Metric::kEccErrors},
});

Cells SplitLine(std::string_view line, char delimiter) {
  Cells cells;
  SplitCsv(line, delimiter, cells);
  return cells;
}

Cells HeaderNames(std::string_view line, char delimiter) {
  Cells names = SplitLine(line, delimiter);
  for (std::string& name : names) {
    name = Lower(Trim(Cut(name, '[').first));
  }
  return names;
}

// With no header, units tell the columns apart. The first percentage is taken to be the GPU's utilization.
Cells InferHeader(const Cells& row) {
  Cells names;
  const auto unseen = [&](const char* name) { return std::ranges::find(names, name) == names.end(); };
  std::vector<std::size_t> memory;
  for (const std::string& cell : row) {
    const char* name = "";
    if (cell.contains(':') && cell.contains('/')) {
      name = "timestamp";
    } else if (cell.starts_with("GPU-")) {
      name = "uuid";
    } else if (cell.ends_with('%') && unseen("utilization.gpu")) {
      name = "utilization.gpu";
    } else if (cell.ends_with(" W") && unseen("power.draw")) {
      name = "power.draw";
    } else if (cell.ends_with("MiB")) {
      memory.push_back(names.size());
    } else if (AllDigits(cell) && cell.size() <= 2 && unseen("utilization.gpu") && unseen("index") && memory.empty()) {
      name = "index";
    } else if (ContainsAny(cell, {"NVIDIA", "Tesla", "Quadro"})) {
      name = "name";
    }
    names.emplace_back(name);
  }
  if (memory.size() == 2) {
    const bool total_first = ParseWithSuffix(row[memory[0]]) > ParseWithSuffix(row[memory[1]]);
    names[memory[0]] = total_first ? "memory.total" : "memory.used";
    names[memory[1]] = total_first ? "memory.used" : "memory.total";
  }
  return names;
}

class SmiReader {
 public:
  SmiReader(Cells names, char delimiter, Input& input, Records& records)
      : names_(std::move(names)),
        delimiter_(delimiter),
        input_(input),
        records_(records),
        file_labels_(LabelsFromFile(input)) {}

  Status Read() {
    records_.SetFormat("nvidia-smi CSV");
    while (const auto line = input_.NextLine()) {
      const bool header = Lower(*line).contains("utilization.gpu") || Lower(*line).contains("memory.used");
      if (header || line->starts_with('#') || std::ranges::none_of(*line, IsDigit)) {
        continue;
      }
      SplitCsv(*line, delimiter_, cells_);
      records_.Count(ReadRow(), input_, input_.line());
    }
    return input_.status();
  }

 private:
  [[nodiscard]] std::string Cell(Words wanted) const {
    const auto column = std::ranges::find_if(names_, [&](const std::string& name) { return IsOneOf(name, wanted); });
    const std::string cell = column == names_.end() ? "" : cells_[static_cast<std::size_t>(column - names_.begin())];
    return cell.starts_with('[') || cell == "N/A" ? "" : cell;
  }

  // Where no column tells GPUs apart, rows within a few milliseconds are one round over them.
  int IndexInRound(Maybe<Time> time) {
    constexpr Duration kRound{80};
    const bool same_round = round_start_ && (!time || std::chrono::abs(*time - *round_start_) < kRound);
    in_round_ = same_round ? in_round_ + 1 : 0;
    round_start_ = time.value_or(Time());
    return in_round_;
  }

  Parsed<void> ReadRow() {
    while (cells_.size() > names_.size() && cells_.back().empty()) {
      cells_.pop_back();
    }
    if (cells_.size() != names_.size()) {
      return Unreadable("the row does not have the header's number of fields");
    }
    Maybe<Time> time;
    if (const std::string text = Cell({"timestamp"}); !text.empty()) {
      time = records_.options.times.Parse(text);
      if (!time) {
        return Unreadable("timestamp is not a time", text);
      }
    }
    DeviceLabels labels = Cell({"hostname", "host", "node"}).empty()
                              ? file_labels_
                              : DeviceLabels{.hosts = {Cell({"hostname", "host", "node"})}};
    labels.uuid = Cell({"uuid", "gpu_uuid"});
    labels.model = Cell({"name", "gpu_name"});
    const std::string bus = Cell({"pci.bus_id", "gpu_bus_id"});
    if (const auto index = ParseInteger(Cell({"index"}))) {
      labels.index = static_cast<int>(*index);
    } else if (!bus.empty() || !labels.uuid.empty()) {
      labels.index = order_.try_emplace(bus + labels.uuid, order_.size()).first->second;
    } else {
      labels.index = IndexInRound(time);
    }
    const std::uint32_t device = UNIDLE_TRY(FindDevice(labels, records_));
    if (Cell({"utilization.gpu"}).empty()) {
      NoteNoUtilization(device, time, records_);
    }
    for (const NamedMetric& column : kReadings) {
      std::string text = Cell({column.name});
      if (text.empty()) {
        continue;
      }
      std::ranges::replace(text, ',', '.');
      const auto reading = ParseWithSuffix(text);
      if (!reading) {
        return Unreadable(std::string(column.name) + " is not a number", text);
      }
      AddReading({device, column.metric}, time, reading->first * column.scale, records_);
    }
    return {};
  }

  Cells names_;
  char delimiter_;
  Input& input_;
  Records& records_;
  DeviceLabels file_labels_;
  Cells cells_;
  std::map<std::string, int> order_;
  Maybe<Time> round_start_;
  int in_round_ = 0;
};

}  // namespace

std::optional<Status> TrySmiCsv(const std::vector<std::string>& head, Input& input, Records& records) {
  const auto is_header = [](const Cells& names) {
    return std::ranges::any_of(
        names, [](const std::string& name) { return name == "utilization.gpu" || name == "memory.used"; });
  };
  for (const std::string& line : head) {
    for (const char delimiter : kDelimiters) {
      const Cells names = HeaderNames(line, delimiter);
      if (is_header(names) && (names.size() > 1 || line.find_first_of(kDelimiters) == std::string::npos)) {
        while (input.NextLine().value_or(line) != line) {
        }
        return SmiReader(names, delimiter, input, records).Read();
      }
    }
  }
  const Cells first = SplitLine(head.front(), ',');
  const Cells supplied = HeaderNames(records.options.header, ',');
  if (is_header(supplied) && supplied.size() == first.size()) {
    return SmiReader(supplied, ',', input, records).Read();
  }
  const Cells inferred = InferHeader(first);
  if (std::ranges::count(inferred, "timestamp") == 0 || !head.front().contains(", ")) {
    return std::nullopt;
  }
  if (std::ranges::count(inferred, "utilization.gpu") == 0) {
    if (head.front().size() < 23 || head.front()[4] != '/' || head.front()[19] != '.') {
      return std::nullopt;
    }
    return UnusableError(input.name() +
                         ": this nvidia-smi log has no header and no units; pass its --query-gpu list as --header");
  }
  records.notes.Warn(
      "header_inferred",
      "a log has no header, so its first % column is taken as GPU utilization; --header names the columns",
      input.name());
  return SmiReader(inferred, ',', input, records).Read();
}

}  // namespace unidle
