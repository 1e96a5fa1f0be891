#include "predict/footprint.h"

#include "base/amounts.h"

namespace unidle::predict {
namespace {

// Round figures for what nvidia-smi shows beyond PyTorch's own count, with lazily loaded kernels.
constexpr double kContextBytes = 500 * kMebibyte;
constexpr double kCommunicatorBytes = 400 * kMebibyte;

}  // namespace

double ContextBytes(const Layout& layout) {
  double bytes = kContextBytes;
  for (const int ranks : {layout.dp, layout.tp, layout.pp, layout.cp, layout.ep}) {
    bytes += ranks > 1 ? kCommunicatorBytes : 0;
  }
  return bytes;
}

Footprint Fit(const MemoryTrace& trace, const AllocatorSettings& settings, const GpuModel& gpu, double context) {
  const std::optional<Peaks> peaks = Replay(trace, settings, gpu.UsableBytes() - context);
  return {peaks ? *peaks : *Replay(trace, settings), context, gpu.UsableBytes(), peaks.has_value()};
}

}  // namespace unidle::predict
