#include "model/gpu_peaks.h"

#include <array>

#include "base/text.h"
#include "model/gpu.h"

namespace unidle {
namespace {

struct Row {
  std::string_view family;
  std::string_view variant;  // Lower-case text that the name must also hold.
  double teraflops;
  double gigabytes;
};

// The makers' data sheets, without sparsity. The first row that matches counts.
constexpr auto kRows = std::to_array<Row>({
    {"gb200", "", 2500, 8000},   {"b300", "", 2250, 8000},    {"b200", "", 2250, 8000},
    {"gh200", "", 989, 4000},    {"h200", "nvl", 835, 4800},  {"h200", "", 989, 4800},
    {"h100", "nvl", 835, 3900},  {"h100", "pcie", 756, 2000}, {"h100", "", 989, 3350},
    {"h800", "pcie", 756, 2000}, {"h800", "", 989, 3350},     {"a100", "80gb pcie", 312, 1935},
    {"a100", "80gb", 312, 2039}, {"a100", "", 312, 1555},     {"a800", "80gb", 312, 2039},
    {"a800", "", 312, 1555},     {"l40s", "", 362, 864},      {"l40", "", 181, 864},
    {"l4", "", 121, 300},        {"a40", "", 150, 696},       {"a30", "", 165, 933},
    {"a10g", "", 70, 600},       {"a10", "", 125, 600},       {"a6000", "", 155, 768},
    {"v100s", "", 130, 1134},    {"v100", "pcie", 112, 900},  {"v100", "", 125, 900},
    {"t4", "", 65, 320},         {"4090", "", 165, 1008},     {"3090", "", 71, 936},
    {"mi325x", "", 1307, 6000},  {"mi300x", "", 1307, 5300},  {"mi250x", "", 191.5, 1638},
    {"mi250", "", 181, 1638},    {"mi210", "", 181, 1638},
});

}  // namespace

std::optional<GpuPeaks> FindGpuPeaks(std::string_view model) {
  const std::string lower = Lower(model);
  if (lower.contains("laptop")) {
    return std::nullopt;
  }
  for (const Row& row : kRows) {
    if (NamesModel(row.family, model) && lower.contains(row.variant)) {
      const auto mig = FindMigProfile(lower, model);
      return GpuPeaks{row.teraflops * 1e12 * (mig ? ToGpus(mig->share()) : 1),
                      row.gigabytes * 1e9 * (mig ? mig->Footprint() : 1)};
    }
  }
  return std::nullopt;
}

}  // namespace unidle
