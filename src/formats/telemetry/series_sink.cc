#include "formats/telemetry/series_sink.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/escape.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr auto kFields = std::to_array<NamedMetric>({
    {"DCGM_FI_DEV_GPU_UTIL", Metric::kGpuUtil, 0.01},
    {"DCGM_FI_PROF_GR_ENGINE_ACTIVE", Metric::kEngineActive},
    {"DCGM_FI_PROF_SM_ACTIVE", Metric::kSmActive},
    {"DCGM_FI_PROF_SM_OCCUPANCY", Metric::kSmOccupancy},
    {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", Metric::kTensorActive},
    {"DCGM_FI_PROF_DRAM_ACTIVE", Metric::kDramActive},
    {"DCGM_FI_DEV_FB_USED", Metric::kMemoryUsedMib},
    {"DCGM_FI_DEV_FB_FREE", Metric::kMemoryFreeMib},
    {"DCGM_FI_DEV_FB_TOTAL", Metric::kMemoryTotalMib},
    {"DCGM_FI_DEV_POWER_USAGE", Metric::kPowerW},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT", Metric::kPowerLimitW},
    {"DCGM_FI_DEV_ENFORCED_POWER_LIMIT", Metric::kPowerLimitW},
    {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", Metric::kEnergyJ, 1e-3},
    {"DCGM_FI_DEV_XID_ERRORS", Metric::kXid},
    {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", Metric::kEccErrors},
});

std::string Label(const Labels& labels, Words names) {
  for (const std::string_view name : names) {
    if (const auto found = labels.find(name); found != labels.end() && !found->second.empty()) {
      return RepairUtf8(found->second);
    }
  }
  return {};
}

DeviceLabels ReadDevice(const Labels& labels, const Input& input) {
  DeviceLabels device;
  for (const std::string_view name : {"exported_Hostname", "Hostname", "hostname", "node", "nodename", "NodeName",
                                      "kubernetes_node", "host", "instance"}) {
    const std::string host = Label(labels, {name});
    if (!host.empty()) {
      device.hosts.push_back(name == "instance" ? host.substr(0, host.rfind(':')) : host);
    }
  }
  // A name that is the exporter's pod changes when the pod does, so any other is better.
  std::ranges::stable_partition(device.hosts, [](const std::string& host) { return !host.contains("dcgm-exporter"); });
  if (device.hosts.empty()) {
    device = LabelsFromFile(input);
  }
  device.uuid = Label(labels, {"UUID", "uuid"});
  device.index = static_cast<int>(ParseInteger(Label(labels, {"gpu"})).value_or(-1));
  device.instance = Label(labels, {"GPU_I_ID"});
  device.profile = Label(labels, {"GPU_I_PROFILE"});
  device.model = Label(labels, {"modelName"});
  return device;
}

std::uint32_t ReadHolder(const Labels& labels, std::uint32_t device, Records& records) {
  Telemetry& telemetry = *records.telemetry;
  if (const std::string job = Label(labels, {"hpc_job", "slurm_job_id", "jobid"}); !job.empty()) {
    return job == "0" ? Telemetry::kNoHolder : telemetry.FindHolder(device, "", job);
  }
  const bool renamed = !Label(labels, {"exported_pod"}).empty();
  const std::string pod = Label(labels, {"exported_pod", "pod", "pod_name"});
  // Prometheus labels a series with the pod that it scraped, which is named after that pod's service.
  const std::string service = Label(labels, {"service"});
  // Our agent gives every holder's UID, so there no guess is needed.
  const bool exporter =
      Label(labels, {"collector"}) == "unidle"
          ? Label(labels, {"pod_uid"}).empty()
          : ContainsAny(pod + Label(labels, {"container"}), {"dcgm", "metrics-exporter", "gpu-exporter"}) ||
                (!service.empty() && pod.starts_with(service));
  if (!pod.empty() && (renamed || !exporter)) {
    return telemetry.FindHolder(device,
                                renamed ? Label(labels, {"exported_namespace"})
                                        : Label(labels, {"exported_namespace", "namespace", "pod_namespace"}),
                                pod);
  }
  if (labels.contains("pod") || labels.contains("pod_name")) {
    telemetry.NoteEmptyHolderLabel();
  }
  return Telemetry::kNoHolder;
}

}  // namespace

void NoteNoUtilization(std::uint32_t device, Maybe<Time> time, Records& records) {
  AddReading({device, Metric::kOther}, time, 0, records);
  records.notes.Warn("utilization_missing", "nvidia-smi gave no utilization (it cannot under MIG); use dcgm-exporter");
}

DeviceLabels LabelsFromFile(const Input& input) {
  std::filesystem::path path = input.name();
  if (path.extension() == ".gz") {
    path = path.parent_path() / path.stem();
  }
  // The folder keeps node1/gpu.csv apart from node2/gpu.csv; either part may match a node.
  const std::string folder = RepairUtf8(path.parent_path().filename().string());
  const std::string stem = RepairUtf8(path.stem().string());
  return {.hosts = {folder.empty() ? stem : folder + "/" + stem}, .host_is_file_name = true};
}

Parsed<std::uint32_t> FindDevice(const DeviceLabels& labels, Records& records) {
  const auto device = records.telemetry->FindDevice(labels);
  if (!device) {
    return Unreadable("past the limit of 1,000,000 GPUs and instances");
  }
  return *device;
}

void AddReading(const Telemetry::Series& series, Maybe<Time> time, double value, Records& records) {
  if (!records.telemetry->Add(series, time, value)) {
    records.notes.Warn("impossible_readings", "readings that no GPU can give (blanks, or over 100%) were left out");
    records.telemetry->Add({series.device, Metric::kOther, series.holder}, time, 0);
  }
}

Parsed<SeriesSink> SeriesSink::For(std::string_view metric, const Labels& labels, const Input& input,
                                   Records& records) {
  SeriesSink sink;
  if (!metric.starts_with("DCGM_FI_")) {
    sink.state_ = records.state_metrics.Find(metric, labels);
    return sink;
  }
  const DeviceLabels device = ReadDevice(labels, input);
  if (device.uuid.empty() && device.index < 0) {
    return Unreadable("the series names no GPU; export it without aggregating", metric);
  }
  if (!device.instance.empty() && !FindMigProfile(device.profile)) {
    return Unreadable("a MIG instance has no GPU_I_PROFILE", device.profile);
  }
  if (metric.ends_with("_total")) {
    metric.remove_suffix(6);  // OpenMetrics marks counters so.
  }
  const auto* field = std::ranges::find(kFields, metric, &NamedMetric::name);
  const std::uint32_t found = UNIDLE_TRY(FindDevice(device, records));
  sink.gpu_ = {found, field == kFields.end() ? Metric::kOther : field->metric, ReadHolder(labels, found, records)};
  sink.scale_ = field == kFields.end() ? 1 : field->scale;
  return sink;
}

void SeriesSink::Add(Maybe<Time> time, double value, Records& records) const {
  if (gpu_) {
    AddReading(*gpu_, time, value * scale_, records);
  } else if (state_ != nullptr) {
    records.state_metrics.Add(*state_, time, value);
  }
}

}  // namespace unidle
