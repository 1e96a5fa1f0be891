#pragma once

#include "predict/job.h"

namespace unidle::predict {

// One optimizer step, in seconds. The parts follow each other.
struct StepTime {
  double forward = 0;
  double backward = 0;
  double optimizer = 0;
  double communication = 0;  // What compute does not hide.
  double bubble = 0;         // The busiest stage of a pipeline waits for the others.
  double host = 0;           // The GPU waits for kernels to be launched, or for data.

  // Then it depends on the site's network and processors more than on the GPU.
  [[nodiscard]] bool IsOverheadBound() const { return communication + host > 0.2 * Total(); }
  [[nodiscard]] double Total() const { return forward + backward + optimizer + communication + bubble + host; }
};

StepTime TimeStep(const Job& job, const Machine& machine, const Constants& constants);

// What a step needs at least: nothing for recomputation, and no weight gradients for frozen weights.
double ModelFlops(const Job& job);

// How much longer than the average GPU the slowest of them takes.
double SlowestOf(int gpus, const Constants& constants);

}  // namespace unidle::predict
