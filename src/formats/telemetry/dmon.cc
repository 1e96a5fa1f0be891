#include <algorithm>
#include <map>

#include "base/text.h"
#include "formats/telemetry/readers.h"
#include "formats/telemetry/series_sink.h"

namespace unidle {
namespace {

constexpr auto kColumns = std::to_array<NamedMetric>({
    {"GPUTL", Metric::kGpuUtil, 0.01},
    {"GRACT", Metric::kEngineActive},
    {"SMACT", Metric::kSmActive},
    {"SMOCC", Metric::kSmOccupancy},
    {"TENSO", Metric::kTensorActive},
    {"DRAMA", Metric::kDramActive},
    {"FBUSD", Metric::kMemoryUsedMib},
    {"FBFRE", Metric::kMemoryFreeMib},
    {"FBTTL", Metric::kMemoryTotalMib},
    {"POWER", Metric::kPowerW},
    {"TOTEC", Metric::kEnergyJ, 1e-3},
});

bool IsHeader(std::string_view line) { return line.starts_with('#') && Trim(line.substr(1)).starts_with("Entity"); }

class DmonReader {
 public:
  DmonReader(Input& input, Records& records) : input_(input), records_(records) {}

  Status Read() {
    records_.SetFormat("dcgmi dmon");
    while (const auto line = input_.NextLine()) {
      const std::vector<std::string_view> words = SplitWords(*line);
      if (IsHeader(*line)) {
        names_.assign(words.begin() + (words[0] == "#" ? 2 : 1), words.end());
      } else if (!words.empty() && !names_.empty() && !EqualsIgnoringCase(words[0], "ID") && !line->starts_with('#')) {
        records_.Count(ReadRow(words), input_, input_.line());
      }
      if (repeats_ && !records_.options.dmon_interval) {
        return InputError(input_.At(
            input_.line(), "dcgmi dmon prints no times; give the time between its rounds, as in --interval 1s"));
      }
    }
    if (records_.options.dmon_interval) {
      records_.notes.Warn("times_assumed", "dcgmi dmon prints no times, so its log cannot be lined up with jobs");
    }
    return input_.status();
  }

 private:
  Parsed<void> ReadRow(const std::vector<std::string_view>& words) {
    if (words.size() != names_.size() + 2) {
      return Unreadable("the row does not have the header's number of fields");
    }
    if (words[0] != "GPU") {
      records_.notes.Warn(
          "instances_ignored",
          "dcgmi dmon does not say which card a MIG instance is on, or its size; those rows are left out");
      return {};
    }
    DeviceLabels labels = LabelsFromFile(input_);
    const auto index = ParseInteger(words[1]);
    if (!index) {
      return Unreadable("a GPU's index is not a number", words[1]);
    }
    labels.index = static_cast<int>(*index);
    const std::uint32_t device = UNIDLE_TRY(FindDevice(labels, records_));
    const std::int64_t round = rounds_[labels.index]++;
    repeats_ |= round > 0;
    Maybe<Time> time;
    if (const auto interval = records_.options.dmon_interval) {
      time = Time() + round * *interval + *interval / 2;
    }
    AddReading({device, Metric::kOther}, time, 0, records_);
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const auto* column = std::ranges::find(kColumns, names_[i], &NamedMetric::name);
      const auto value = ParseNumber(words[i + 2]);
      if (column != kColumns.end() && value) {
        AddReading({device, column->metric}, time, *value * column->scale, records_);
      }
    }
    return {};
  }

  Input& input_;
  Records& records_;
  std::vector<std::string> names_;
  std::map<int, std::int64_t> rounds_;
  bool repeats_ = false;
};

}  // namespace

std::optional<Status> TryDmon(const std::vector<std::string>& head, Input& input, Records& records) {
  return std::ranges::any_of(head, IsHeader) ? std::optional(DmonReader(input, records).Read()) : std::nullopt;
}

}  // namespace unidle
