#pragma once

#include <vector>

#include "placement/fleet.h"
#include "placement/mix.h"

namespace unidle::placement {

// The measure of Weng et al. (USENIX ATC 2023): the free GPU on a node that a pod drawn from the mix could not use.
class Fragmentation {
 public:
  // The paper's target workload is the commonest shapes that cover this share of the pods.
  static constexpr double kTypical = 0.95;

  Fragmentation() = default;
  Fragmentation(const Fleet& fleet, const std::vector<Shape>& shapes);

  // In thousandths of a card. As published, it does not look at memory.
  [[nodiscard]] double Of(const Machine& machine) const;

 private:
  // The shapes that ask the same of the GPUs.
  struct Family {
    Need need;
    std::vector<std::int64_t> millicpus;  // Ascending.
    std::vector<double> weight_up_to;     // Of the first i of those.
  };

  std::vector<std::vector<Family>> by_kind_;
};

}  // namespace unidle::placement
