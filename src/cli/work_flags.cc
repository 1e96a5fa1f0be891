#include "cli/work_flags.h"

#include <fmt/core.h>

#include <cmath>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::cli {
namespace {

// "7e9", "7B" or "512k", times `unit`.
Result<std::optional<double>> Large(const char* flag, const std::string& text, double unit = 1) {
  if (text.empty()) {
    return std::nullopt;
  }
  constexpr std::string_view kPrefixes = "kmgtp";
  const std::size_t prefix = kPrefixes.find(ToLower(text.back()) == 'b' ? 'g' : ToLower(text.back()));
  const bool has_prefix = prefix != std::string_view::npos;
  const auto number = ParseNumber(std::string_view(text).substr(0, text.size() - (has_prefix ? 1 : 0)));
  if (!(number > 0) || number > 1e24 || (has_prefix && unit != 1)) {
    return InputError(fmt::format("{} {}: write a number above 0{}", flag, Quoted(text),
                                  unit == 1 ? ", such as 4096, 512k, 7B or 2.5e15" : ""));
  }
  return *number * unit * (has_prefix ? std::pow(1000.0, static_cast<double>(prefix + 1)) : 1);
}

}  // namespace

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
