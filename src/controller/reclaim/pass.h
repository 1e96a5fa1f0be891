#pragma once

#include "base/error.h"
#include "clients/prometheus_samples.h"
#include "controller/reclaim/cluster.h"
#include "controller/reclaim/journal.h"
#include "controller/reclaim/rules.h"
#include "model/reclaim.h"

namespace unidle::reclaim {

struct Setup {
  Cluster* cluster = nullptr;
  PrometheusSamples* prometheus = nullptr;
  Journal* journal = nullptr;  // Needed to apply.
  Rules rules;
  bool apply = false;
};

// Judges every job that holds GPUs, and takes at most one step for each. What fails for one job is in its row; what
// fails for all, as when the journal cannot be written, ends the pass.
Result<PassReport> RunPass(const Setup& setup);

}  // namespace unidle::reclaim
