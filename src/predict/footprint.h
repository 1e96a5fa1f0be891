#pragma once

#include "predict/allocator.h"
#include "predict/recipe.h"

namespace unidle::predict {

// The memory of a job's fullest GPU, in bytes.
struct Footprint {
  Peaks peaks;
  double context = 0;  // What the process holds outside the allocator: CUDA's context and NCCL's buffers.
  double capacity = 0;
  bool fits = false;

  [[nodiscard]] double Device() const { return peaks.reserved + context; }
};

// With one communicator for each kind of parallelism.
double ContextBytes(const Layout& layout);

// Replays against the card's capacity, since a full card gives back cached segments. If that fails, the peaks are
// those on a card without limit.
Footprint Fit(const MemoryTrace& trace, const AllocatorSettings& settings, const GpuModel& gpu, double context);

}  // namespace unidle::predict
