#pragma once

#include <cstdint>
#include <vector>

#include "ledger/demand.h"

namespace unidle {

// The fragmentation measure of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): the free GPUs of a node that
// a task drawn from the cluster's own workload is expected to be unable to use.
class FragmentationMeasure {
 public:
  FragmentationMeasure(const History& history, const Demand& demand, Span window);

  [[nodiscard]] bool known() const { return !tasks_.empty(); }
  [[nodiscard]] double Of(Resources free, std::uint32_t group) const;  // In GpuUnits.

 private:
  struct Task {
    Resources need;
    const Reach* reach = nullptr;  // Null for a task with no GPU.
    double weight = 0;
  };

  std::vector<Task> tasks_;
};

}  // namespace unidle
