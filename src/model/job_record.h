#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/gpu_reading.h"
#include "model/notes.h"
#include "model/torch_process.h"
#include "model/trend.h"

namespace unidle {

struct GpuTrack {
  int index = 0;
  std::string name;
  std::string uuid;
  std::optional<int> generation;
  std::optional<double> memory_bytes;
  std::optional<double> power_limit_watts;
  bool has_gpm = false;
  bool in_mig_mode = false;
  bool used = false;  // By this job.
  bool used_by_others = false;
  ByGauge<Trend> gauges;
};

// The job's processes on this machine, together.
struct HostTrack {
  double cpus = 0;  // That the job may run on.
  double cpu_s = 0;
  std::optional<double> read_bytes;  // Through system calls, so from caches, pipes and networks too.
  std::optional<double> written_bytes;
  Trend cores;
  Trend resident_bytes;                         // Shared pages count once for each process.
  Trend waiting_for_storage;                    // 1 while any process is in uninterruptible sleep.
  std::optional<double> largest_process_bytes;  // Known at the end, even of a job too short to sample.

  [[nodiscard]] std::optional<double> PeakResidentBytes() const {
    return std::max(resident_bytes.peak(), largest_process_bytes);
  }
};

struct Ending {
  std::optional<int> exit_code;  // Both are unknown if the wrapper was killed first.
  std::optional<int> signal;
  bool by_probe = false;
  bool host_out_of_memory = false;
};

// What is known of a wrapped job so far.
struct JobRecord {
  std::string command;    // The program and its script, without arguments, which may hold secrets.
  double started_at = 0;  // Seconds since 1970.
  double elapsed_s = 0;
  std::optional<Ending> ending;
  HostTrack host;
  std::vector<GpuTrack> gpus;           // Those that the job can see.
  bool gpus_assigned = false;           // By a scheduler or CUDA_VISIBLE_DEVICES, rather than merely present.
  std::vector<TorchProcess> processes;  // By rank. A launcher that only imports PyTorch is not among them.
  Notes notes;
};

}  // namespace unidle
