#pragma once

#include "model/recording.h"
#include "predict/job.h"

namespace unidle::predict {

struct RoughPeak {
  double bytes = 0;  // Of live tensors. A replay finds as much or a little more.
  Job::Stage stage;  // The fullest.
};

// A sum that is quick enough to sift all layouts by.
RoughPeak RoughTrainingPeak(const Job& job);

// The tensors that a stage makes and frees in its first two steps.
MemoryTrace TraceTraining(const Job& job, const Job::Stage& stage);

}  // namespace unidle::predict
