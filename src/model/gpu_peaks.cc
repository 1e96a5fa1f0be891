#include "model/gpu_peaks.h"

#include "base/text.h"
#include "model/gpu.h"
#include "model/gpu_models.h"

namespace unidle {

std::optional<GpuPeaks> FindGpuPeaks(std::string_view model) {
  const GpuModel* gpu = MatchGpu(model, BundledGpus()).model;
  if (gpu == nullptr) {
    return std::nullopt;
  }
  const auto mig = FindMigProfile(Lower(model), model);
  return GpuPeaks{gpu->half_tflops * 1e12 * (mig ? ToGpus(mig->share()) : 1),
                  gpu->memory_gb_per_s * 1e9 * (mig ? mig->Footprint() : 1)};
}

}  // namespace unidle
