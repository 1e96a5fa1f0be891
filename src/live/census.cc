#include "live/census.h"

namespace unidle::live {

Census TakeCensus(const World& world) {
  Census census;
  for (NodeId node = 0; node < world.site.size(); ++node) {
    const std::int64_t milli = world.site.GpusOf(node).milli();
    if (milli > 0 && world.site[node].is_up()) {
      census.gpus += static_cast<double>(milli);
      census.allocated_gpus += static_cast<double>(std::min(milli, world.actual.GpuMilliOn(node)));
      ++census.gpu_nodes;
      census.whole_nodes_free += world.actual.GpuMilliOn(node) == 0 ? 1 : 0;
    }
  }
  census.gpus /= placement::kWhole;
  census.allocated_gpus /= placement::kWhole;
  return census;
}

}  // namespace unidle::live
