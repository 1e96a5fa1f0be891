#include "live/gpus.h"

#include "base/text.h"
#include "model/gpu.h"

namespace unidle::live {
namespace {

constexpr std::int64_t kMostCounted = 1'000'000;

std::int64_t ShareOfProfile(std::string_view name) {
  const auto profile = FindMigProfile(name);
  return profile ? std::min(999, 1000 * profile->slices / profile->card_slices) : 0;
}

std::string_view TextOf(const kube::DeviceSlice& slice, const kube::Device& device, std::string_view attribute) {
  const auto* text = std::get_if<std::string>(kube::Find(device.attributes, kube::Qualified(attribute, slice.driver)));
  return text == nullptr ? std::string_view() : *text;
}

}  // namespace

GpuCount CountGpus(const kube::Amounts& amounts, int replicas) {
  GpuCount count;
  for (const auto& [name, asked] : amounts) {
    const std::int64_t amount = std::min(asked, kMostCounted);
    if (name == "nvidia.com/gpu" || name == "amd.com/gpu") {
      count.cards += amount;
    } else if (name == "nvidia.com/gpu.shared") {
      count.uncarded += amount * std::max(1, 1000 / replicas);
    } else if (name.starts_with("nvidia.com/mig-")) {
      count.uncarded +=
          amount * std::max<std::int64_t>(1, ShareOfProfile(name) / (name.ends_with(".shared") ? replicas : 1));
    }
  }
  return count;
}

int ReplicasOn(const kube::Node& node) {
  const auto label = [&](std::string_view key) { return ParseInteger(kube::ValueOf(node.labels, key)).value_or(0); };
  const std::int64_t cards = label("nvidia.com/gpu.count");
  const std::int64_t by_count = cards > 0 ? kube::AmountOf(node.allocatable, "nvidia.com/gpu.shared") / cards : 1;
  return static_cast<int>(std::clamp<std::int64_t>(std::max(label("nvidia.com/gpu.replicas"), by_count), 1, 1000));
}

std::int64_t ShareOfCard(const kube::DeviceSlice& slice, const kube::Device& device) {
  if (!slice.driver.starts_with("gpu.")) {
    return 0;
  }
  const std::string_view type = TextOf(slice, device, "type");
  if (type == "mig") {
    return std::max<std::int64_t>(1, ShareOfProfile(TextOf(slice, device, "profile")));
  }
  // A card that can be passed through is listed twice.
  return type == "vfio" ? 0 : 1000;
}

}  // namespace unidle::live
