#include "node/gpu_watch.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "clients/nvml.h"
#include "node/process_tree.h"

namespace unidle::node {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPeriod = 500ms;
constexpr double kSilenceS = 15;
// A CUDA context alone takes more than this.
constexpr double kContextBytes = 64 * kMebibyte;

// Sends readings, or else one message that says why there are none.
void Sample(const File& channel) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Result<Nvml> nvml = Nvml::Open();
  if (!nvml) {
    Send(channel, nvml.error().message);
    return;
  }
  do {
    for (const GpuReading& reading : nvml->Read()) {
      Send(channel, BytesOf(reading));
    }
  } while (!Receive(channel, kPeriod));
}

// CUDA_VISIBLE_DEVICES lists indexes or the starts of UUIDs. A MIG instance's UUID does not name its card.
bool IsVisible(const GpuTrack& gpu) {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  return list == nullptr || std::ranges::any_of(Split(list, ','), [&](std::string_view entry) {
           entry = Trim(entry);
           return ParseInteger(entry) == gpu.index || (entry.starts_with("GPU-") && gpu.uuid.starts_with(entry)) ||
                  (entry.starts_with("MIG-") && gpu.in_mig_mode);
         });
}

bool AreAssigned() {
  const std::string in_container = Environment("NVIDIA_VISIBLE_DEVICES");
  return !Environment("CUDA_VISIBLE_DEVICES").empty() || !Environment("SLURM_JOB_GPUS").empty() ||
         !Environment("SLURM_STEP_GPUS").empty() ||
         (!Environment("KUBERNETES_SERVICE_HOST").empty() && !in_container.empty() && in_container != "all");
}

bool NamedByHook(const JobRecord& record, const GpuTrack& gpu) {
  return std::ranges::any_of(record.processes, [&](const TorchProcess& process) {
    return std::ranges::any_of(process.gpu_uuids,
                               [&](const std::string& uuid) { return !uuid.empty() && gpu.uuid.ends_with(uuid); });
  });
}

}  // namespace

GpuWatch::GpuWatch() {
  if (Result<Helper> sampler = Helper::Start("job-gpu-reader", Sample)) {
    sampler_.emplace(std::move(*sampler));
  } else {
    failure_ = "cannot start the GPU reader: " + sampler.error().message;
  }
}

void GpuWatch::Poll(double at_s, const std::set<pid_t>& job_pids, Duration patience) {
  // A reading is a little older than the list of processes, so those that have just ended still count.
  job_pids_.insert(job_pids.begin(), job_pids.end());
  while (sampler_) {
    const auto message = Receive(sampler_->channel(), gpus_.empty() ? patience : Duration{});
    if (!message) {
      break;
    }
    if (const auto reading = FromBytes<GpuReading>(*message)) {
      Add(*reading, at_s, job_pids_);
      heard_at_s_ = at_s;
    } else {
      failure_ = message->empty() ? "the driver's library crashed" : *message;
      sampler_.reset();
    }
  }
  if (job_pids_.size() > job_pids.size() + 4096) {
    job_pids_ = job_pids;
  }
}

void GpuWatch::Add(const GpuReading& reading, double at_s, const std::set<pid_t>& job_pids) {
  const bool is_first = !gpus_.contains(reading.index);
  Watched& gpu = gpus_[reading.index];
  GpuTrack& track = gpu.track;
  if (is_first) {
    track = {reading.index, RepairUtf8(reading.name.data()), RepairUtf8(reading.uuid.data()), reading.generation};
    track.in_mig_mode = reading.in_mig_mode;
    gpu.first_memory_bytes = reading.gauges[Gauge::kMemoryBytes];
  }
  track.memory_bytes = reading.memory_bytes ? reading.memory_bytes : track.memory_bytes;
  track.power_limit_watts = reading.power_limit_watts ? reading.power_limit_watts : track.power_limit_watts;
  track.has_gpm =
      reading.gauges[Gauge::kSmActive] || track.gauges[Gauge::kSmActive].peak() || (is_first && reading.has_gpm);
  for (std::size_t i = 0; i < ByGauge<Trend>::kSize; ++i) {
    track.gauges[static_cast<Gauge>(i)].Add(at_s, reading.gauges[static_cast<Gauge>(i)]);
  }
  bool strange = false;
  for (const std::uint32_t pid : reading.processes) {
    if (pid == 0) {
      break;
    }
    if (job_pids.contains(static_cast<pid_t>(pid))) {
      gpu.had_job_process = true;
      continue;
    }
    strange = true;
    if (is_first) {
      gpu.first_processes.insert(pid);
      gpu.first_seen_here |= SampleProcess(static_cast<pid_t>(pid)).has_value();
    }
    gpu.had_new_process |= !gpu.first_processes.contains(pid);
  }
  // A process of the job may show here before it has shown in the tree.
  gpu.strange_readings = strange ? gpu.strange_readings + 1 : 0;
  gpu.had_other_process |= gpu.strange_readings >= 3;
}

void GpuWatch::Report(JobRecord& record) const {
  // In a container NVML gives the host's process ids, or none. Then the job's GPUs are those that PyTorch names, or
  // failing that, those that came into use after it started.
  const bool by_pid = std::ranges::any_of(gpus_, [](const auto& entry) { return entry.second.had_job_process; });
  const bool by_hook =
      std::ranges::any_of(gpus_, [&](const auto& entry) { return NamedByHook(record, entry.second.track); });
  const bool on_cpu = std::ranges::any_of(record.processes, &TorchProcess::timed) &&
                      std::ranges::all_of(record.processes, [](const TorchProcess& p) {
                        return p.settings["parameter_device"].value == "cpu" && p.gpu_name.empty();
                      });
  record.gpus.clear();
  record.gpus_assigned = AreAssigned();
  for (const auto& [index, gpu] : gpus_) {
    GpuTrack track = gpu.track;
    const bool visible = IsVisible(track);
    const bool grew =
        gpu.first_memory_bytes && track.gauges[Gauge::kMemoryBytes].peak() > *gpu.first_memory_bytes + kContextBytes;
    // A job can be on its GPU before the first reading. If that GPU is the only choice, what is there may well be the
    // job.
    const bool sole = (record.gpus_assigned || gpus_.size() == 1) && !gpu.first_seen_here &&
                      track.gauges[Gauge::kKernelTime].peak() > 0;
    const bool woke = gpu.had_new_process || (gpu.first_processes.empty() && grew) || sole;
    track.used =
        gpu.had_job_process || NamedByHook(record, track) || (!by_pid && !by_hook && !on_cpu && visible && woke);
    track.used_by_others =
        by_pid || !track.used ? gpu.had_other_process || (!track.used && woke) : !gpu.first_processes.empty();
    if (visible || track.used) {
      record.gpus.push_back(std::move(track));
    }
  }
  const bool silent = sampler_ && (gpus_.empty() ? record.ending || record.elapsed_s > kSilenceS
                                                 : record.elapsed_s > heard_at_s_ + kSilenceS);
  const std::string failure = silent ? "the driver does not answer" : failure_;
  if (record.gpus.empty() && (!gpus_.empty() || !failure.empty())) {
    record.notes.Warn("no_gpu", "no GPU was found, so only the host's side is reported",
                      gpus_.empty() ? failure : "CUDA_VISIBLE_DEVICES hides them all");
  } else if (!failure.empty()) {
    record.notes.Warn("gpu_readings_stop", "the GPUs' readings stop early", failure);
  }
}

}  // namespace unidle::node
