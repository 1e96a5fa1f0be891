#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace unidle {

// An amount of physical GPU. Sevenths (MIG), thousandths and the usual shard counts are all exact.
using GpuUnits = std::int64_t;
constexpr GpuUnits kGpu = 5'040'000;

inline GpuUnits ToUnits(double gpus) { return std::llrint(gpus * kGpu); }
constexpr double ToGpus(GpuUnits units) { return static_cast<double>(units) * (1.0 / kGpu); }

struct GpuSpec {
  std::string_view family;
  double memory_mib;  // Of the smallest variant.
  double power_w;     // Of the variant with the lowest limit, so that "near idle" errs toward silence.
  double usd_per_hour;
};

// Finds the family in any spelling: "a100_80", "NVIDIA A100-SXM4-80GB", "Tesla-T4".
const GpuSpec* FindGpuSpec(std::string_view model);
// The power limit to assume for a model whose telemetry does not state one.
std::optional<double> RatedPowerW(std::string_view model);
// Whether `wanted` names `model` as a whole word or words: "a100" names "NVIDIA A100-SXM4", and "a10" does not.
bool NamesModel(std::string_view wanted, std::string_view model);

struct MigProfile {
  int slices = 0;              // The 3 of "3g.20gb".
  int card_slices = 7;         // 4 on an A30.
  bool double_memory = false;  // One slice with the memory of two, so that only four fit a card.
  std::string card;            // What the name says of the card, such as "a100"; may be empty.

  [[nodiscard]] GpuUnits share() const { return kGpu * slices / card_slices; }
  // The part of the card that the instance takes from others: a 3g instance takes half of the memory.
  [[nodiscard]] double Footprint() const;
};

// The fewest cards that hold instances whose footprints add up to this. A full card can add up to a little over 1, as
// with a 3g and a 4g instance.
inline double CardsHolding(double footprint) { return std::ceil(footprint - 0.1); }

// Finds a profile inside a name such as "1g.5gb" or "nvidia_a100_3g.20gb". `model` names the card, where known.
std::optional<MigProfile> FindMigProfile(std::string_view name, std::string_view model = {});

// The share of its card that a vGPU such as "NVIDIA-A16-4Q" has, by memory.
std::optional<GpuUnits> VgpuShare(std::string_view model);

}  // namespace unidle
