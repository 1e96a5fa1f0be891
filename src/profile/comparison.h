#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/diagnosis.h"

namespace unidle::profile {

// What stays the same as GPUs are added.
enum class Batch : std::uint8_t { kPerGpu, kGlobal };

struct ScalingPoint {
  std::size_t run = 0;
  double gpus = 0;
  double speedup = 0;              // Of throughput, over the fewest GPUs.
  double efficiency = 0;           // The speedup over the factor of GPUs.
  std::optional<double> marginal;  // What each added GPU gives, as a share of what one of the first gave.
};

struct Scaling {
  std::vector<ScalingPoint> points;  // By GPUs.
  std::optional<Batch> batch;        // Nothing where throughput was measured.
  bool batch_inferred = false;
  bool counts_ranks = false;  // No GPUs were seen.
  double pays_up_to = 0;      // The last count before added GPUs give under half.
};

struct Comparison {
  std::vector<JobSummary> runs;  // As given. Changes are from the first to the last.
  std::optional<Scaling> scaling;
  std::vector<std::string> fixed;  // Findings, by id.
  std::vector<std::string> appeared;
  std::string headline;
};

Comparison Compare(std::vector<JobSummary> runs, std::optional<Batch> batch);

}  // namespace unidle::profile
