#include "model/telemetry.h"

#include <algorithm>
#include <cmath>

#include "base/input_limits.h"

namespace unidle {
namespace {

double Scale(Metric metric) { return IsRatio(metric) ? 1e6 : 1e2; }

// DCGM marks "no value" with numbers from 2,147,483,632 up, which all these bounds exclude.
bool IsPossible(Metric metric, double value) {
  if (!(value >= 0)) {
    return false;
  }
  if (IsRatio(metric)) {
    return value <= 1;
  }
  if (metric == Metric::kEnergyJ) {
    return value < 1e11;
  }
  if (metric == Metric::kPowerW || metric == Metric::kPowerLimitW) {
    return value < 1e4;
  }
  return value < 1e9;
}

}  // namespace

std::vector<Sample> Device::Untimed(Metric metric) const {
  std::vector<Sample> samples;
  for (const auto& [of, sample] : untimed) {
    if (of == metric) {
      samples.push_back(sample);
    }
  }
  return samples;
}

double Telemetry::Value(Metric metric, const Sample& sample) {
  return static_cast<double>(sample.value) / Scale(metric);
}

std::optional<std::uint32_t> Telemetry::FindDevice(const DeviceLabels& labels) {
  // Published captures often blank the UUID with zeros.
  const bool has_uuid = labels.uuid.find_first_not_of("GPU-0") != std::string::npos;
  const std::string host = labels.hosts.empty() ? "" : labels.hosts.front();
  const std::string key = has_uuid ? labels.uuid : host + "/" + std::to_string(labels.index);
  if (devices_.size() > limits::kDevices) {
    return std::nullopt;
  }
  const auto [entry, is_new] = card_by_key_.try_emplace(key, cards_.size());
  if (is_new) {
    cards_.push_back({.key = key, .uuid = has_uuid ? labels.uuid : "", .host_is_file_name = true});
  }
  Card& card = cards_[entry->second];
  for (std::size_t rank = 0; rank < labels.hosts.size(); ++rank) {
    card.hosts.emplace(labels.host_is_file_name ? 100 : rank, labels.hosts[rank]);
  }
  card.host_is_file_name &= labels.host_is_file_name;
  card.index = std::max(card.index, labels.index);
  card.model = std::max(card.model, labels.model);

  // An instance's id is used again, with another size, when the card is partitioned anew.
  const std::string instance = labels.instance.empty() ? "" : labels.instance + "/" + labels.profile;
  const auto [device, is_new_device] = card.devices.try_emplace(instance, devices_.size());
  if (is_new_device) {
    const auto profile = FindMigProfile(labels.profile, labels.model);
    GpuUnits share = instance.empty() ? VgpuShare(labels.model).value_or(kGpu) : labels.share;
    if (profile && !instance.empty()) {
      share = profile->share();
    }
    devices_.push_back({.card = entry->second, .is_instance = !instance.empty(), .share = share});
  }
  return device->second;
}

std::uint32_t Telemetry::FindHolder(std::uint32_t device, std::string_view account, std::string_view name) {
  const std::string id = (account.empty() ? "" : std::string(account) + "/") + std::string(name);
  const auto [entry, is_new] = holder_by_id_.try_emplace(id, holders_.size());
  if (is_new) {
    holders_.push_back({.id = id, .account = std::string(account), .name = std::string(name)});
  }
  holders_[entry->second].devices.insert(device);
  return entry->second;
}

bool Telemetry::Add(const Series& series, Maybe<Time> time, double value) {
  if (series.metric == Metric::kOther) {
    value = 0;
  }
  if (!IsPossible(series.metric, value)) {
    return false;
  }

  ran_kernels_ |= series.metric <= Metric::kEngineActive && value >= kAnyKernel;
  const Sample sample{time.value_or(Time()), std::llrint(value * Scale(series.metric)), series.holder};
  Device& device = devices_[series.device];
  if (time) {
    std::optional<std::uint32_t>& track = device.tracks[static_cast<std::size_t>(series.metric)];
    if (!track) {
      track = store_.AddTrack();
    }
    store_.Add(*track, sample);
    is_history_ = is_history_ || !store_.Extent(*track).empty();
    return true;
  }
  has_untimed_ = true;
  const auto known = std::ranges::find_if(device.untimed, [&](const std::pair<Metric, Sample>& each) {
    return each.first == series.metric && each.second.tag == series.holder;
  });
  if (known == device.untimed.end()) {
    device.untimed.emplace_back(series.metric, sample);
  } else {
    has_conflicting_untimed_ |= known->second.value != sample.value;
    known->second.value = std::max(known->second.value, sample.value);
  }
  return true;
}

Span Telemetry::Extent(const Device& device) const {
  Span extent = kNever;
  for (const auto& track : device.tracks) {
    if (track) {
      extent.Include(store_.Extent(*track).from);
      extent.Include(store_.Extent(*track).to);
    }
  }
  return extent;
}

}  // namespace unidle
