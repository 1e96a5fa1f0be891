#pragma once

#include <optional>
#include <string_view>

#include "formats/records.h"

namespace unidle {

// What one tool calls a metric, and the factor from its unit to ours.
struct NamedMetric {
  std::string_view name;
  Metric metric;
  double scale = 1;
};

// Where the samples of one Prometheus series go: to GPU telemetry, to kube-state-metrics, or nowhere.
class SeriesSink {
 public:
  static Parsed<SeriesSink> For(std::string_view metric, const Labels& labels, const Input& input, Records& records);

  [[nodiscard]] bool used() const { return gpu_ || state_ != nullptr; }
  void Add(Maybe<Time> time, double value, Records& records) const;

 private:
  std::optional<Telemetry::Series> gpu_;
  double scale_ = 1;
  StateSeries* state_ = nullptr;
};

// Stores a reading, or counts it as impossible.
void AddReading(const Telemetry::Series& series, Maybe<Time> time, double value, Records& records);
// Keeps a GPU known for which nvidia-smi gave no utilization, and warns of it.
void NoteNoUtilization(std::uint32_t device, Maybe<Time> time, Records& records);
// The labels for a tool that names no host: the file's name stands in.
DeviceLabels LabelsFromFile(const Input& input);
Parsed<std::uint32_t> FindDevice(const DeviceLabels& labels, Records& records);

}  // namespace unidle
