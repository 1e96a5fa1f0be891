#include "cli/work_flags.h"

#include "base/escape.h"
#include "cli/values.h"
#include "model/gpu_peaks.h"

namespace unidle::cli {

std::vector<Option> WorkFlags::Options() {
  constexpr const char* kGroup = "MFU and MBU (amounts are for one step of all GPUs together)";
  return {
      {"--flops-per-step", &flops, "N", "Such as 2.5e15", kGroup},
      {"--parameters", &parameters, "N", "The model's active parameters, such as 7B", kGroup},
      {"--tokens-per-step", &tokens, "N", "With --parameters: 6 FLOPs for each parameter and token", kGroup},
      {"--inference", &inference, "", "2 FLOPs instead, and 16-bit weights read once a step", kGroup},
      {"--bytes-per-step", &bytes, "N", "Moved to and from GPU memory", kGroup},
      {"--gpu", &gpu, "MODEL", "Where the GPU's name was not recorded", kGroup},
      {"--peak-tflops", &peak_tflops, "N", "One GPU's peak, instead of the bundled one", kGroup},
      {"--peak-gb-per-s", &peak_bandwidth, "N", "Its memory bandwidth, likewise", kGroup},
  };
}

Result<profile::StatedWork> WorkFlags::Work() const {
  if ((!tokens.empty() && parameters.empty()) || (!parameters.empty() && tokens.empty() && !inference)) {
    return InputError("--parameters and --tokens-per-step go together");
  }
  if (!gpu.empty() && peak_tflops.empty() && !FindGpuPeaks(gpu)) {
    return InputError("--gpu " + Quoted(gpu) + ": its peaks are not known; give --peak-tflops and --peak-gb-per-s");
  }
  profile::StatedWork work{.inference = inference, .gpu = gpu};
  work.flops = UNIDLE_TRY(Large("--flops-per-step", flops));
  work.bytes = UNIDLE_TRY(Large("--bytes-per-step", bytes));
  work.parameters = UNIDLE_TRY(Large("--parameters", parameters));
  work.tokens = UNIDLE_TRY(Large("--tokens-per-step", tokens));
  work.peak_flops = UNIDLE_TRY(Large("--peak-tflops", peak_tflops, 1e12));
  work.peak_bytes = UNIDLE_TRY(Large("--peak-gb-per-s", peak_bandwidth, 1e9));
  return work;
}

}  // namespace unidle::cli
