#include <algorithm>
#include <pugixml.hpp>

#include "base/input_limits.h"
#include "base/text.h"
#include "formats/telemetry/readers.h"
#include "formats/telemetry/series_sink.h"

namespace unidle {
namespace {

std::optional<double> Reading(pugi::xml_node parent, const char* path) {
  const auto number = ParseWithSuffix(Trim(parent.first_element_by_path(path).text().get()));
  return number ? std::optional(number->first) : std::nullopt;
}

// Only the card is read. Its MIG devices have no utilization here, and their memory is already in the card's.
Parsed<void> ReadGpu(pugi::xml_node gpu, Maybe<Time> time, int position, const Input& input, Records& records) {
  DeviceLabels labels = LabelsFromFile(input);
  labels.uuid = Trim(gpu.child_value("uuid"));
  labels.model = Trim(gpu.child_value("product_name"));
  labels.index = static_cast<int>(ParseInteger(Trim(gpu.child_value("minor_number"))).value_or(position));
  const std::uint32_t device = UNIDLE_TRY(FindDevice(labels, records));
  const auto add = [&](Metric metric, std::initializer_list<const char*> paths, double scale = 1) {
    for (const char* path : paths) {
      if (const auto value = Reading(gpu, path)) {
        AddReading({device, metric}, time, *value * scale, records);
        return true;
      }
    }
    return false;
  };
  if (!add(Metric::kGpuUtil, {"utilization/gpu_util"}, 0.01)) {
    NoteNoUtilization(device, time, records);
  }
  add(Metric::kMemoryUsedMib, {"fb_memory_usage/used"});
  add(Metric::kMemoryTotalMib, {"fb_memory_usage/total"});
  add(Metric::kPowerW, {"gpu_power_readings/power_draw", "gpu_power_readings/average_power_draw",
                        "gpu_power_readings/instant_power_draw", "power_readings/power_draw"});
  add(Metric::kPowerLimitW, {"gpu_power_readings/current_power_limit", "power_readings/power_limit"});
  return {};
}

Status ReadDocument(const std::string& text, std::int64_t first_line, const Input& input, Records& records) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    const auto lines = std::count(text.begin(), text.begin() + std::min(parsed.offset, std::ssize(text)), '\n');
    return InputError(input.At(first_line + lines, std::string("not valid XML (") + parsed.description() + ")"));
  }
  // With -l, some versions repeat the timestamp and the GPUs inside one root.
  Maybe<Time> time;
  int position = 0;
  for (const pugi::xml_node child : document.child("nvidia_smi_log").children()) {
    const std::string_view name = child.name();
    if (name == "timestamp") {
      time = records.options.times.Parse(Trim(child.text().get()));
      position = 0;
    } else if (name == "gpu") {
      records.Count(ReadGpu(child, time, position++, input, records), input, first_line);
    }
  }
  return {};
}

Status ReadSmiXml(Input& input, Records& records) {
  records.SetFormat("nvidia-smi XML");
  std::string text;
  std::int64_t first_line = 1;
  while (const auto line = input.NextLine()) {
    if (text.empty() && Trim(*line).empty()) {
      continue;
    }
    if (text.empty()) {
      first_line = input.line();
    }
    (text += *line) += '\n';
    if (text.size() > limits::kMarkupBytes) {
      return InputError(input.At(first_line, "one XML document is over the limit of 16 MiB"));
    }
    if (line->contains("</nvidia_smi_log>")) {
      UNIDLE_TRY(ReadDocument(std::exchange(text, {}), first_line, input, records));
    }
  }
  UNIDLE_TRY(input.status());
  if (text.empty()) {
    return {};
  }
  if (records.sources.back().records == 0) {
    return ReadDocument(text, first_line, input, records);
  }
  records.Skip({"the last XML document is cut short", ""}, input, first_line);
  return {};
}

}  // namespace

std::optional<Status> TrySmiXml(const std::vector<std::string>& head, Input& input, Records& records) {
  if (!Trim(head.front()).starts_with('<')) {
    return std::nullopt;
  }
  if (std::ranges::none_of(head, [](const std::string& line) { return line.contains("nvidia_smi_log"); })) {
    return UnusableError(
        input.name() +
        ": this XML or HTML is not the output of nvidia-smi -q -x; a report of unidle's is not an input");
  }
  return ReadSmiXml(input, records);
}

}  // namespace unidle
