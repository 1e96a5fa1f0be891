#pragma once

#include <optional>
#include <string_view>

namespace unidle {

struct GpuPeaks {
  double flops = 0;  // A second: dense 16-bit matrix work, with 32-bit sums.
  double bytes = 0;  // A second, to and from the GPU's own memory.
};

// For one device as a program sees it: a MIG instance is its share, and an MI250 is one of its two dies.
std::optional<GpuPeaks> FindGpuPeaks(std::string_view model);

}  // namespace unidle
