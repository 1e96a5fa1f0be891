#pragma once

#include <optional>
#include <vector>

#include "model/job_record.h"
#include "profile/job_profile.h"

namespace unidle::profile {

// A wrapped job and what can be said of it.
struct JobRun {
  JobRecord record;
  std::optional<JobProfile> trace;
  Period steady;  // The timed steps; without them, from the job's first use of a GPU.
  Efficiency efficiency;
  JobSummary summary;
  Notes notes;

  [[nodiscard]] std::vector<const GpuTrack*> UsedGpus() const;
  // In the steady period, over the GPUs that the job uses.
  [[nodiscard]] std::optional<double> Mean(Gauge gauge) const;
  [[nodiscard]] std::optional<double> PeakMemoryShare() const;
  // The process with the most timed steps; null if none has any.
  [[nodiscard]] const TorchProcess* Lead() const;
  // The GPUs on this machine that the job is taken to pay for.
  [[nodiscard]] std::size_t HeldGpus() const;
};

JobRun StudyRun(JobRecord record, std::optional<JobProfile> trace, const StatedWork& work);

std::vector<Diagnosis> DiagnoseRun(const JobRun& run);

}  // namespace unidle::profile
