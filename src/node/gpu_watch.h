#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "model/job_record.h"
#include "node/helper.h"

namespace unidle::node {

// Follows the GPUs that a job can see, and works out which of them it uses. NVML runs in a helper, so a driver that
// hangs or crashes costs only the readings.
class GpuWatch {
 public:
  GpuWatch();

  // Takes in the readings that have come. With `patience`, waits that long for the first.
  void Poll(double at_s, const std::set<pid_t>& job_pids, Duration patience = {});
  // Sets the record's GPUs and their warnings. Its processes must be set.
  void Report(JobRecord& record) const;

 private:
  struct Watched {
    GpuTrack track;
    std::optional<double> first_memory_bytes;
    std::set<std::uint32_t> first_processes;
    bool first_seen_here = false;  // One of them is in our own namespace, so surely not the job's.
    bool had_job_process = false;
    bool had_other_process = false;
    bool had_new_process = false;
    int strange_readings = 0;  // In a row.
  };

  void Add(const GpuReading& reading, double at_s, const std::set<pid_t>& job_pids);

  std::optional<Helper> sampler_;
  std::map<int, Watched> gpus_;
  std::set<pid_t> job_pids_;
  std::string failure_;
  double heard_at_s_ = 0;
};

}  // namespace unidle::node
