#include "profile/efficiency.h"

#include "model/gpu_peaks.h"

namespace unidle::profile {

Efficiency StatedEfficiency(const StatedWork& work, const std::string& gpu_model, double gpus,
                            std::optional<double> step_s) {
  Efficiency efficiency{.peak_flops = work.peak_flops, .peak_bytes = work.peak_bytes};
  if (const auto peaks = FindGpuPeaks(work.gpu.empty() ? gpu_model : work.gpu)) {
    efficiency.peak_flops = work.peak_flops.value_or(peaks->flops);
    efficiency.peak_bytes = work.peak_bytes.value_or(peaks->bytes);
  }
  if (!step_s || gpus <= 0) {
    return efficiency;
  }
  const double gpu_seconds = *step_s * gpus;
  if (work.flops) {
    efficiency.flops = *work.flops / gpu_seconds;
    efficiency.flops_basis = "stated";
  } else if (work.parameters && work.tokens) {
    // A multiply and an add for each weight and token, and twice that again going backward.
    efficiency.flops = (work.inference ? 2 : 6) * *work.parameters * *work.tokens / gpu_seconds;
    efficiency.flops_basis = "model";
  }
  if (work.bytes) {
    efficiency.bytes = *work.bytes / gpu_seconds;
    efficiency.bytes_basis = "stated";
  } else if (work.parameters && work.inference) {
    efficiency.bytes = 2 * *work.parameters / gpu_seconds;
    efficiency.bytes_basis = "model";
  }
  return efficiency;
}

void CheckEfficiency(const StatedWork& work, const Efficiency& efficiency, Notes& notes) {
  if ((work.flops || work.tokens) && (!efficiency.flops || efficiency.flops_basis == "shapes")) {
    notes.Warn("work_unused", "the stated work is not used: it needs steps on a GPU, and none were found");
  } else if (efficiency.flops && !efficiency.peak_flops) {
    notes.Warn("peak_unknown", "MFU needs the GPU's peak, which is not known: give --gpu or --peak-tflops");
  } else if (efficiency.mfu() > 1 || (efficiency.mbu() > 1 && efficiency.bytes_basis != "shapes")) {
    notes.Warn("over_peak",
               "MFU or MBU is over 100%: check the stated work, which is for all GPUs together, and the peak");
  }
}

}  // namespace unidle::profile
