#pragma once

#include "model/kube/objects.h"

// How much GPU the resources of device plugins, and the devices of DRA drivers, stand for. Amounts are thousandths.
namespace unidle::live {

struct GpuCount {
  std::int64_t cards = 0;     // Asked for or offered whole.
  std::int64_t uncarded = 0;  // In MIG instances, time slices and fractions.

  [[nodiscard]] std::int64_t milli() const { return 1000 * cards + uncarded; }
  void Add(std::int64_t share, std::int64_t count) {
    (share == 1000 ? cards : uncarded) += share == 1000 ? count : share * count;
  }
  auto operator<=>(const GpuCount&) const = default;
};

// `replicas` is how many time slices a card has.
GpuCount CountGpus(const kube::Amounts& amounts, int replicas);
int ReplicasOn(const kube::Node& node);
// 0 for a device that is no GPU.
std::int64_t ShareOfCard(const kube::DeviceSlice& slice, const kube::Device& device);

}  // namespace unidle::live
