#include "report/job_json.h"
#include "report/run_report.h"

namespace unidle {
namespace {

using json::Number;
using json::OrNull;
using json::Out;
using json::Percent;
using json::TextIf;

Out Millis(std::optional<double> seconds) { return seconds ? Number(*seconds * 1e3) : nullptr; }

Out SettingsOf(const Settings& settings) {
  Out out = Out::object();
  for (const auto& [name, setting] : settings.entries) {
    // Python's literals become JSON's.
    Out value = Out::parse(setting.value, nullptr, false);
    if (!value.is_number()) {
      const bool is_flag = settings.IsOn(name) || settings.IsOff(name);
      value = is_flag ? Out(settings.IsOn(name)) : (setting.value == "None" ? Out(nullptr) : Out(setting.value));
    }
    out[name] = {{"value", value}, {"site", TextIf(setting.site)}};
  }
  return out;
}

Out GpuOf(const GpuTrack& gpu, Period steady) {
  const auto mean = [&](Gauge gauge) { return gpu.gauges[gauge].Mean(steady); };
  return {{"index", gpu.index},
          {"name", TextIf(gpu.name)},
          {"uuid", TextIf(gpu.uuid)},
          {"used", gpu.used},
          {"used_by_others", gpu.used_by_others},
          {"kernel_time_percent", Percent(mean(Gauge::kKernelTime))},
          {"sm_active_percent", Percent(mean(Gauge::kSmActive))},
          {"tensor_active_percent", Percent(mean(Gauge::kTensorActive))},
          {"memory_active_percent", Percent(mean(Gauge::kMemoryActive))},
          {"fp32_active_percent", Percent(mean(Gauge::kFp32Active))},
          {"fp64_active_percent", Percent(mean(Gauge::kFp64Active))},
          {"peak_memory_bytes", Number(gpu.gauges[Gauge::kMemoryBytes].peak())},
          {"memory_bytes", Number(gpu.memory_bytes)},
          {"power_w", Number(mean(Gauge::kPowerWatts))},
          {"power_limit_w", Number(gpu.power_limit_watts)},
          {"power_capped_percent", Percent(mean(Gauge::kPowerCapped))},
          {"slowed_down_percent", Percent(mean(Gauge::kSlowedDown))}};
}

Out ProcessOf(const TorchProcess& process) {
  Out out = {{"rank", OrNull(process.rank)},
             {"world_size", OrNull(process.world_size)},
             {"host", process.host},
             {"pid", process.pid},
             {"torch", process.torch_version},
             {"cpus", Number(process.cpus)},
             {"step_source", TextIf(process.step_source)},
             {"steps", Number(process.steps)},
             {"timed_steps", Number(process.timed_steps)},
             {"timed_s", Number(process.timed_s)},
             {"median_step_ms", Millis(process.median_step_s)},
             {"step_before_trace_ms", Millis(process.step_before_trace_s)},
             {"step_after_trace_ms", Millis(process.step_after_trace_s)},
             {"gpu", TextIf(process.gpu_name)},
             {"peak_allocated_bytes", Number(process.peak_allocated_bytes)},
             {"peak_reserved_bytes", Number(process.peak_reserved_bytes)},
             {"allocator_retries", json::NumberIf(!process.gpu_name.empty(), process.allocator_retries)},
             {"out_of_memory_errors", json::NumberIf(!process.gpu_name.empty(), process.out_of_memory_errors)},
             {"settings", SettingsOf(process.settings)}};
  out["loaders"] = out["saves"] = out["hot_lines"] = Out::array();
  for (const LoaderUse& loader : process.loaders) {
    out["loaders"].push_back({{"site", TextIf(loader.site)},
                              {"batches", Number(loader.batches)},
                              {"wait_s", Number(loader.wait_s)},
                              {"restart_wait_s", Number(loader.restart_s)},
                              {"settings", SettingsOf(loader.settings)}});
  }
  for (const SaveUse& save : process.saves) {
    out["saves"].push_back({{"site", TextIf(save.site)},
                            {"call", save.call},
                            {"count", Number(save.count)},
                            {"wait_s", Number(save.wait_s)},
                            {"bytes", Number(save.bytes)}});
  }
  for (const HotLine& line : process.hot_lines) {
    out["hot_lines"].push_back(
        {{"site", line.site}, {"text", line.text}, {"place", line.place}, {"share_percent", Percent(line.share)}});
  }
  return out;
}

const char* StatusOf(const std::optional<Ending>& ending) {
  if (!ending) {
    return "running";
  }
  return ending->by_probe ? "probed" : (ending->signal ? "killed" : "exited");
}

}  // namespace

std::string JsonReport(const RunView& view) {
  const profile::JobRun& run = view.run;
  const JobRecord& record = run.record;
  const auto cost = view.Cost();
  const auto started = TimeOf(record.started_at);
  Out out = {{"schema", 1},
             {"kind", "run"},
             {"command", record.command},
             {"status", StatusOf(record.ending)},
             {"exit_code", OrNull(record.ending.value_or(Ending{}).exit_code)},
             {"signal", OrNull(record.ending.value_or(Ending{}).signal)},
             {"started", started ? Out(FormatIso(*started)) : Out(nullptr)},
             {"elapsed_s", Number(record.elapsed_s)},
             {"steady",
              {{"from_s", Number(run.steady.from_s)}, {"to_s", Number(std::min(run.steady.to_s, record.elapsed_s))}}}};
  json::AddSummary(run.summary, cost, out);
  out["cost"] = json::CostOf(cost);
  out["held_gpu_hours"] = json::NumberIf(!record.gpus.empty(), view.HeldGpuHours());
  out["efficiency"] = json::EfficiencyOf(run.efficiency);
  out["host"] = {{"cpus", Number(record.host.cpus)},
                 {"cpu_s", Number(record.host.cpu_s)},
                 {"peak_resident_bytes", Number(record.host.PeakResidentBytes())},
                 {"read_bytes", Number(record.host.read_bytes)},
                 {"written_bytes", Number(record.host.written_bytes)}};
  out["gpus"] = out["processes"] = Out::array();
  for (const GpuTrack& gpu : record.gpus) {
    out["gpus"].push_back(GpuOf(gpu, run.steady));
  }
  for (const TorchProcess& process : record.processes) {
    out["processes"].push_back(ProcessOf(process));
  }
  out["trace"] = run.trace ? json::ProfileOf(*run.trace, cost) : Out(nullptr);
  json::AddNotes(run.notes, out);
  return json::Dump(out);
}

}  // namespace unidle
