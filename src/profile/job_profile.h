#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/diagnosis.h"
#include "model/torch_process.h"
#include "profile/efficiency.h"
#include "profile/rank.h"

namespace unidle::profile {

// The traces of one job. Figures are means over the ranks that have GPU work, or over all if none has.
struct JobProfile {
  std::vector<RankProfile> ranks;  // By rank.
  std::optional<double> gpus;      // Of the whole job, traced or not.
  std::string gpu_model;
  std::optional<double> step_s;
  ByCause<double> shares;  // Of the span.
  std::optional<double> overlap;
  Efficiency efficiency;
  std::vector<KernelTotal> top_kernels;  // Summed over ranks.
  Nanos kernel_time = 0;
  JobSummary summary;
  Notes notes;

  [[nodiscard]] std::vector<const RankProfile*> Counted() const;
  [[nodiscard]] bool has_gpu_work() const { return gpus.has_value(); }
};

// `processes` are what the hook saw of the same job, if it ran.
JobProfile ProfileJob(std::vector<RankProfile> ranks, Notes notes, const StatedWork& work,
                      std::span<const TorchProcess> processes);

std::vector<Diagnosis> DiagnoseTraces(const JobProfile& job, std::span<const TorchProcess> processes);

}  // namespace unidle::profile
