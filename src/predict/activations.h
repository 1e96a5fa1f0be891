#pragma once

#include <vector>

#include "predict/job.h"

namespace unidle::predict {

// The tensors of one micro-batch in one part of the model, in bytes.
struct Activations {
  std::vector<double> kept;       // From the forward pass until the backward one.
  std::vector<double> passing;    // Only during the forward pass.
  std::vector<double> rebuilt;    // During both, and not between them.
  std::vector<double> gradients;  // Those that are alive together at the widest point of the backward pass.
};

Activations LayerActivations(const Job& job, const Block& block);
Activations HeadActivations(const Job& job);

}  // namespace unidle::predict
