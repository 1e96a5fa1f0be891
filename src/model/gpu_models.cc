#include "model/gpu_models.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/amounts.h"
#include "base/text.h"
#include "model/gpu.h"

namespace unidle {
namespace {

// The first size in a name such as "A100-80GB-640GB", "a100_80" or "v100-32g". Not that of a MIG profile.
std::optional<double> StatedGigabytes(std::string_view lower) {
  for (std::size_t at = 1; at < lower.size(); ++at) {
    if (!IsDigit(lower[at]) || IsDigit(lower[at - 1]) || lower[at - 1] == '.') {
      continue;
    }
    const std::size_t end = std::min(lower.find_first_not_of("0123456789", at), lower.size());
    const std::string_view rest = Trim(lower.substr(end));
    const bool is_word = !IsLetter(lower[at - 1]);
    const bool has_unit = rest.starts_with("gb") || rest.starts_with("gib") ||
                          (rest.starts_with('g') && (rest.size() == 1 || !IsLetter(rest[1]))) ||
                          Squash(rest).starts_with("sxm") || Squash(rest).starts_with("pcie");
    const double size = ParseNumber(lower.substr(at, end - at)).value_or(0);
    if (is_word && size >= 8 && size < 300 && (has_unit || rest.empty())) {
      return size;
    }
  }
  return std::nullopt;
}

std::string_view StatedForm(std::string_view lower) {
  const std::string squashed = Squash(lower);
  for (const std::string_view form : {"nvl", "pcie", "sxm"}) {
    if (squashed.contains(form) && (form != "nvl" || !squashed.contains("nvlink"))) {
      return form;
    }
  }
  return squashed.contains("0ti") ? "ti" : "";
}

// Spellings in which the family's word is run into another.
std::string Separated(std::string_view name) {
  std::string lower = Lower(name);
  for (const std::string_view brand : {"nvidia", "tesla", "rtx"}) {
    if (const std::size_t at = lower.find(brand); at != std::string::npos) {
      lower.insert(at + brand.size(), " ");
    }
  }
  return ContainsAny(Squash(lower), {"6000pro", "6000blackwell"}) ? "rtx pro 6000 " + lower : lower;
}

}  // namespace

std::span<const std::string_view> ArchitectureNames() {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"pascal", "volta", "turing", "ampere", "ada", "hopper", "blackwell", "cdna2", "cdna3"});
  return kNames;
}

std::span<const std::string_view> NumberTypeNames() {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"fp64", "fp32", "tf32", "bf16", "fp16", "fp8", "fp4"});
  return kNames;
}

std::string_view NameOf(NumberType type) { return NumberTypeNames()[static_cast<std::size_t>(type)]; }

double BytesOf(NumberType type) {
  constexpr auto kBytes = std::to_array<double>({8, 4, 4, 2, 2, 1, 0.5});
  return kBytes[static_cast<std::size_t>(type)];
}

double GpuModel::PeakFlops(NumberType type) const {
  using enum Architecture;
  const bool before_ampere = architecture < kAmpere;
  const bool has_fp8 = architecture == kAda || architecture == kHopper || architecture == kBlackwell;
  const bool has_hbm = architecture == kVolta || architecture == kHopper || architecture >= kCdna2 ||
                       link_gb_per_s > 0 || IsOneOf(family, {"p100", "a30", "a100", "a800"});
  switch (type) {
    case NumberType::kFp64:
      // Only the parts with HBM have more than a token number of 64-bit units, and not all of those.
      return 1e12 * fp32_tflops / (has_hbm && !IsOneOf(family, {"b300", "h20", "h800"}) ? 2 : 64);
    case NumberType::kFp32:
      return 1e12 * fp32_tflops;
    case NumberType::kTf32:
      return 1e12 * (before_ampere || architecture == kCdna2 ? fp32_tflops : half_tflops / 2);
    case NumberType::kBf16:
      return before_ampere ? 0 : 1e12 * half_tflops;
    case NumberType::kFp16:
      return 1e12 * half_tflops;
    case NumberType::kFp8:
      return has_fp8 || architecture == kCdna3 ? 2e12 * half_tflops : 0;
    case NumberType::kFp4:
      return architecture == kBlackwell ? 4e12 * half_tflops : 0;
  }
  return 0;
}

// CUDA's total is about this far below the driver's on cards from 12 to 80 GB.
double GpuModel::UsableBytes() const { return (memory_mib * 0.9925 - 250) * kMebibyte; }

GpuMatch MatchGpu(std::string_view name, std::span<const GpuModel> models) {
  const std::string squashed = Squash(name);
  const auto same = std::ranges::find(models, squashed, [](const GpuModel& model) { return Squash(model.name); });
  if (same != models.end()) {
    return {&*same, true};
  }
  const std::string lower = Separated(name);
  const auto first = std::ranges::find_if(models, [&](const GpuModel& m) { return NamesModel(m.family, lower); });
  if (first == models.end() || ContainsAny(lower, {"laptop", "mobile"})) {
    return {};
  }
  const std::optional<double> gigabytes = StatedGigabytes(lower);
  const std::string_view form = StatedForm(lower);
  const auto has_size = [&](const GpuModel& model) {
    // The same card is sold as 180 and as 192 GB, or 141 and 144.
    return !gigabytes || std::abs(*gigabytes / model.memory_gb - 1) < 0.1;
  };
  const auto score = [&](const GpuModel& model) {
    const bool has_form = form.empty() ? model.form != "ti" : model.form == form;
    return (has_size(model) ? 4 : 0) + (has_form ? 2 : 0) + (gigabytes == model.memory_gb ? 1 : 0);
  };
  const GpuModel* best = &*first;
  for (const GpuModel& model : models) {
    best = model.family == first->family && score(model) > score(*best) ? &model : best;
  }
  return {best, has_size(*best) && (form == "ti") == (best->form == "ti")};
}

}  // namespace unidle
