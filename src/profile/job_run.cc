#include "profile/job_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "base/text.h"

namespace unidle::profile {
namespace {

Period SteadyPeriod(const JobRun& run) {
  const JobRecord& record = run.record;
  if (const TorchProcess* lead = run.Lead(); lead != nullptr && lead->first_timed_at && lead->last_timed_at) {
    Period period{*lead->first_timed_at - record.started_at, *lead->last_timed_at - record.started_at};
    // Taking a trace idles the GPU, and NVML's readings look back up to a second.
    if (lead->paused_at) {
      period.gap_from_s = *lead->paused_at - record.started_at;
      period.gap_to_s = lead->resumed_at.value_or(*lead->last_timed_at) - record.started_at + 1;
    }
    return period;
  }
  Period period{record.elapsed_s};
  for (const GpuTrack* gpu : run.UsedGpus()) {
    for (const auto& [at_s, share] : gpu->gauges[Gauge::kKernelTime].Points()) {
      period.from_s = share > 0 ? std::min(period.from_s, at_s) : period.from_s;
    }
  }
  return period.from_s < record.elapsed_s ? period : Period{};
}

std::optional<double> SamplesPerSecond(const JobRun& run) {
  const TorchProcess* lead = run.Lead();
  if (lead == nullptr || lead->loaders.empty()) {
    return std::nullopt;
  }
  const LoaderUse& loader = *lead->MainLoader();
  const auto size = ParseNumber(loader.settings["batch_size"].value);
  return size && loader.batches > 0
             ? std::optional(*size * loader.batches / lead->timed_s * lead->world_size.value_or(1))
             : std::nullopt;
}

// Ranks on other machines are taken to have a GPU each.
std::optional<double> GpusOfJob(const JobRun& run) {
  std::size_t gpus = run.UsedGpus().size();
  for (const TorchProcess& process : run.record.processes) {
    if (!run.UsedGpus().empty() || !process.gpu_name.empty()) {
      gpus = std::max(gpus, static_cast<std::size_t>(process.world_size.value_or(1)));
    }
  }
  return gpus > 0 ? std::optional(static_cast<double>(gpus)) : std::nullopt;
}

void Measure(JobRun& run, const StatedWork& work) {
  const TorchProcess* lead = run.Lead();
  const auto step_s = lead == nullptr ? std::nullopt : std::optional(lead->timed_s / lead->timed_steps);
  const std::vector<const GpuTrack*> used = run.UsedGpus();
  const auto gpus = GpusOfJob(run);
  run.efficiency = StatedEfficiency(work, !used.empty() ? used[0]->name : (lead == nullptr ? "" : lead->gpu_name),
                                    gpus.value_or(0), step_s);
  CheckEfficiency(work, run.efficiency, run.notes);
  if (!run.efficiency.flops && run.trace) {
    run.efficiency = run.trace->efficiency;
  }
  std::optional<double> memory;
  std::optional<double> loader;
  std::optional<double> saves;
  for (const GpuTrack* gpu : used) {
    memory = std::max(memory, gpu->gauges[Gauge::kMemoryBytes].peak());
  }
  for (const TorchProcess& process : run.record.processes) {
    memory = std::max(memory, process.peak_reserved_bytes);
    if (process.timed()) {
      loader = process.loaders.empty() ? loader : std::max(loader, std::optional(process.LoaderShare()));
      saves = std::max(saves, std::optional(process.SaveShare()));
    }
  }
  const auto busy = run.Mean(Gauge::kKernelTime);
  Metrics& metrics = run.summary.metrics;
  metrics.Set("gpus", gpus);
  metrics.Set("ranks", lead == nullptr ? std::nullopt : std::optional<double>(lead->world_size.value_or(1)));
  metrics.Set("step_ms", step_s ? std::optional(*step_s * 1e3) : std::nullopt);
  metrics.Set("samples_per_s", SamplesPerSecond(run));
  metrics.SetPercent("busy_percent", busy);
  metrics.SetPercent("idle_percent", busy ? std::optional(1 - *busy) : std::nullopt);
  metrics.SetPercent("sm_active_percent", run.Mean(Gauge::kSmActive));
  metrics.SetPercent("tensor_active_percent", run.Mean(Gauge::kTensorActive));
  metrics.SetPercent("mfu_percent", run.efficiency.mfu());
  metrics.SetPercent("mbu_percent", run.efficiency.mbu());
  metrics.Set("peak_memory_gib", memory ? std::optional(*memory / kGibibyte) : std::nullopt);
  metrics.SetPercent("data_loader_percent", loader);
  metrics.SetPercent("checkpoint_percent", saves);
}

void Warn(JobRun& run) {
  Notes& notes = run.notes;
  for (const GpuTrack& gpu : run.record.gpus) {
    if (gpu.in_mig_mode) {
      notes.Warn("mig_unmeasured", "under MIG, NVML gives no kernel time; --trace measures it", gpu.name);
    } else if (gpu.used && !gpu.has_gpm) {
      notes.Warn("no_sm_activity",
                 gpu.generation >= 9
                     ? "NVML gave no SM activity on this GPU, so kernel time may overstate its use"
                     : "NVML has no SM activity on GPUs before Hopper, so kernel time may overstate their use",
                 gpu.name);
    }
    if (gpu.used && gpu.used_by_others) {
      notes.Warn("gpu_shared", "a process that is not known as the job's uses its GPU, and NVML's readings include it",
                 fmt::format("GPU {}", gpu.index));
    }
  }
  for (const TorchProcess& process : run.record.processes) {
    for (const std::string& fault : process.faults) {
      notes.Warn("hook_fault", "part of the PyTorch hook failed and was switched off; the job was not affected", fault);
    }
    if (process.trace == TraceState::kDeclined || (process.trace == TraceState::kPending && run.record.ending)) {
      notes.Warn("no_trace", "no trace was taken",
                 process.trace_detail.empty() ? "the job ended first; lower --trace-after" : process.trace_detail);
    }
    if (process.step_before_trace_s && process.step_after_trace_s > 1.1 * *process.step_before_trace_s &&
        !process.gpu_name.empty()) {
      notes.Warn("slower_after_trace",
                 "steps are over 10% slower since the trace, as CUPTI can leave them; later runs need no --trace");
    }
  }
  if (const TorchProcess* lead = run.Lead(); lead != nullptr && run.record.ending) {
    const double after_s = run.record.elapsed_s - run.steady.to_s;
    if (after_s > std::max(10.0, lead->timed_s) && lead->trace == TraceState::kOff) {
      notes.Warn("time_after_steps",
                 fmt::format("the last {} of the job came after its last step, and are not in these figures",
                             FormatSeconds(after_s)));
    }
  }
  if (!run.record.processes.empty() && run.Lead() == nullptr && run.record.ending) {
    notes.Warn("no_steps", "PyTorch ran, but too few optimizer steps or DataLoader batches to time");
  }
}

std::string Headline(const JobRun& run) {
  std::vector<std::string> parts;
  if (const auto busy = run.Mean(Gauge::kKernelTime)) {
    const auto active = run.Mean(Gauge::kSmActive);
    parts.push_back(fmt::format("Kernels ran {} of the time", FormatPercent(*busy)) +
                    (active ? fmt::format(", and SMs were active {}", FormatPercent(*active)) : ""));
  } else {
    parts.emplace_back(run.record.gpus.empty()
                           ? "No GPU was measured"
                           : (run.UsedGpus().empty() ? "The job used no GPU" : "Kernel time is unknown"));
  }
  if (const auto step_ms = run.summary.metrics["step_ms"]) {
    parts.push_back("a step takes " + FormatSeconds(*step_ms / 1e3));
  }
  return Join(parts, "; ");
}

}  // namespace

std::vector<const GpuTrack*> JobRun::UsedGpus() const {
  std::vector<const GpuTrack*> used;
  for (const GpuTrack& gpu : record.gpus) {
    if (gpu.used) {
      used.push_back(&gpu);
    }
  }
  return used;
}

std::optional<double> JobRun::Mean(Gauge gauge) const {
  double sum = 0;
  double count = 0;
  for (const GpuTrack* gpu : UsedGpus()) {
    if (const auto mean = gpu->gauges[gauge].Mean(steady)) {
      sum += *mean;
      ++count;
    }
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

std::optional<double> JobRun::PeakMemoryShare() const {
  std::optional<double> peak;
  const auto raise = [&](std::optional<double> used, std::optional<double> capacity) {
    peak = used && capacity > 0 ? std::max(peak, std::optional(*used / *capacity)) : peak;
  };
  for (const GpuTrack* gpu : UsedGpus()) {
    raise(gpu->gauges[Gauge::kMemoryBytes].peak(), gpu->memory_bytes);
  }
  for (const TorchProcess& process : record.processes) {
    raise(process.peak_reserved_bytes, process.capacity_bytes);
  }
  return peak;
}

const TorchProcess* JobRun::Lead() const {
  const auto lead = std::ranges::max_element(record.processes, {}, &TorchProcess::timed_steps);
  return lead != record.processes.end() && lead->timed() ? &*lead : nullptr;
}

std::size_t JobRun::HeldGpus() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      record.gpus, [&](const GpuTrack& gpu) { return gpu.used || (record.gpus_assigned && !gpu.used_by_others); }));
}

JobRun StudyRun(JobRecord record, std::optional<JobProfile> trace, const StatedWork& work) {
  JobRun run{.record = std::move(record), .trace = std::move(trace)};
  run.notes = run.record.notes;
  run.steady = SteadyPeriod(run);
  Measure(run, work);
  Warn(run);
  if (run.trace) {
    run.notes.Merge(run.trace->notes);
  }
  run.summary.source = run.record.command;
  run.summary.headline = Headline(run);
  run.summary.findings = DiagnoseRun(run);
  return run;
}

}  // namespace unidle::profile
