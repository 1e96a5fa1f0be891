#include "model/gpu.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "model/gpu_models.h"

namespace unidle {
namespace {

constexpr double kGib = 1024;

std::vector<GpuSpec> Families() {
  std::vector<GpuSpec> specs;
  for (const GpuModel& model : BundledGpus()) {
    // Schedulers and telemetry count an MI250 as one GPU.
    const double dies = model.family.starts_with("mi250") ? 2 : 1;
    const GpuSpec spec{model.family, model.memory_gb * kGib * dies, model.power_w * dies, model.usd_per_hour * dies};
    if (specs.empty() || specs.back().family != spec.family) {
      specs.push_back(spec);
    }
    specs.back().memory_mib = std::min(specs.back().memory_mib, spec.memory_mib);
    specs.back().power_w = std::min(specs.back().power_w, spec.power_w);
  }
  return specs;
}

bool IsWordCharacter(char c) { return IsLetter(c) || IsDigit(c); }

}  // namespace

bool NamesModel(std::string_view wanted, std::string_view model) {
  const std::string word = Squash(wanted);
  for (std::size_t begin = 0; begin < model.size() && !word.empty(); ++begin) {
    const bool digits_after_letters = begin > 0 && IsDigit(word[0]) && IsLetter(model[begin - 1]) && word.size() > 3;
    if (begin > 0 && IsWordCharacter(model[begin - 1]) && !digits_after_letters) {
      continue;
    }
    std::size_t matched = 0;
    std::size_t at = begin;
    for (; at < model.size() && matched < word.size(); ++at) {
      if (ToLower(model[at]) == word[matched]) {
        ++matched;
      } else if (IsWordCharacter(model[at]) || matched == 0) {
        break;
      }
    }
    // The S of "V100-SXM2" does not make it a V100S.
    const bool cuts_word = at < model.size() && at >= 2 && IsLetter(model[at]) && IsLetter(model[at - 1]) &&
                           !IsWordCharacter(model[at - 2]);
    if (matched == word.size() && (at == model.size() || !IsDigit(model[at])) && !cuts_word) {
      return true;
    }
  }
  return false;
}

const GpuSpec* FindGpuSpec(std::string_view model) {
  static const std::vector<GpuSpec> specs = Families();
  const auto spec = std::ranges::find_if(specs, [&](const GpuSpec& s) { return NamesModel(s.family, model); });
  return spec == specs.end() ? nullptr : &*spec;
}

std::optional<double> RatedPowerW(std::string_view model) {
  const GpuSpec* spec = FindGpuSpec(model);
  if (spec == nullptr) {
    return std::nullopt;
  }
  if (ContainsAny(Lower(model), {"sxm", "hbm3"}) || (spec->family == "h200" && !Lower(model).contains("nvl"))) {
    if (IsOneOf(spec->family, {"h100", "h200", "h800"})) {
      return 700;
    }
    if (IsOneOf(spec->family, {"a100", "a800"})) {
      return 400;
    }
    if (spec->family == "v100") {
      return 300;
    }
  }
  return spec->power_w;
}

double MigProfile::Footprint() const {
  if (double_memory) {
    return 0.25;
  }
  return card_slices == 7 && slices == 3 ? 0.5 : static_cast<double>(slices) / card_slices;
}

std::optional<MigProfile> FindMigProfile(std::string_view name, std::string_view model) {
  for (std::size_t g = 1; g + 4 < name.size(); ++g) {
    if (name[g] != 'g' || name[g - 1] < '1' || name[g - 1] > '7' || (name[g + 1] != '.' && name[g + 1] != '_') ||
        (g > 1 && IsDigit(name[g - 2]))) {
      continue;
    }
    const std::size_t end = name.find_first_not_of("0123456789", g + 2);
    if (end == g + 2 || end == std::string_view::npos || !name.substr(end).starts_with("gb")) {
      continue;
    }
    MigProfile profile{.slices = name[g - 1] - '0'};
    std::string_view card = name.substr(0, g - 1);
    card = card.substr(0, card.find_last_not_of("-_ .") + 1);
    if (Lower(card).ends_with("mig")) {
      card = card.substr(0, card.size() - std::min<std::size_t>(card.size(), 4));
    }
    profile.card = card;

    const std::int64_t gb = ParseInteger(name.substr(g + 2, end - g - 2)).value_or(0);
    const bool six_gb_slices = gb == std::int64_t{profile.slices} * 6 && profile.slices != 7;
    const bool on_40_gb = NamesModel("40gb", card) || NamesModel("40gb", model);
    profile.double_memory =
        profile.slices == 1 && (gb == 20 || gb == 24 || gb == 35 || gb == 45 || (gb == 10 && on_40_gb));
    // Only the A30 has 6 GB to a slice.
    const bool unnamed = FindGpuSpec(card) == nullptr && FindGpuSpec(model) == nullptr;
    if (NamesModel("a30", card) || NamesModel("a30", model) || (unnamed && six_gb_slices)) {
      profile.card_slices = 4;
    }
    profile.slices = std::min(profile.slices, profile.card_slices);
    return profile;
  }
  return std::nullopt;
}

std::optional<GpuUnits> VgpuShare(std::string_view model) {
  const std::size_t dash = model.rfind('-');
  if (dash == std::string_view::npos || !std::string_view("QCBA").contains(model.back())) {
    return std::nullopt;
  }
  const auto gib = ParseInteger(model.substr(dash + 1, model.size() - dash - 2));
  const GpuSpec* spec = FindGpuSpec(model);
  if (!gib || *gib <= 0 || spec == nullptr) {
    return std::nullopt;
  }
  // The 80 GB A100 and the 32 GB V100 carry a D in their vGPU names.
  const double card_mib = spec->memory_mib * (ContainsAny(model, {"A100D", "V100D"}) ? 2 : 1);
  return ToUnits(std::min(1.0, static_cast<double>(*gib) * kGib / card_mib));
}

}  // namespace unidle
