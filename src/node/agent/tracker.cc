#include "node/agent/tracker.h"

#include <fmt/core.h>

#include <algorithm>

namespace unidle::node::agent {
namespace {

constexpr Duration kForgetAfter = std::chrono::hours{1};

}  // namespace

// A job keeps a GPU between its processes, so it stays the holder until it ends or another is seen there instead.
// One that has ended stays for one more sample, which has its last work.
void Tracker::UpdateHolders(Track& track, Time now, const Charges& charges, const Census& census) const {
  const bool was_held = !track.tenures.empty();
  for (auto entry = track.tenures.begin(); entry != track.tenures.end();) {
    auto& [workload, tenure] = *entry;
    bool is_gone = false;
    if (!charges.holders.contains(workload)) {
      is_gone = tenure.has_ended;
      tenure.has_ended = !census.IsRunning(workload);
      is_gone |= !charges.holders.empty() && (tenure.has_ended || now - tenure.seen > window_);
    }
    entry = is_gone ? track.tenures.erase(entry) : std::next(entry);
  }
  // When the GPU changes hands, what went before is not the new holder's.
  if (track.tenures.empty() && (was_held || !charges.holders.empty())) {
    track.past.clear();
  }
  for (const auto& [workload, holder] : charges.holders) {
    track.tenures[workload] = {holder, now};
  }
}

DcgmValues Tracker::Average(Track& track, Time now, const DcgmValues& latest) const {
  const Duration length = track.past.empty() ? interval_ : now - track.past.back().at;
  track.past.push_back({now, std::clamp(length, Duration{1}, 3 * interval_), latest});
  // The window has a sample to spare, so that none falls between two scrapes that are a window apart.
  while (now - track.past.front().at > window_ + interval_ / 2) {
    track.past.pop_front();
  }
  DcgmValues means = latest;
  for (std::size_t i = 0; i < kDcgmFields.size(); ++i) {
    if (!latest.all[i] || kDcgmFields[i].kind != DcgmFieldInfo::kMean) {
      continue;
    }
    double sum = 0;
    double weight = 0;
    for (const Past& past : track.past) {
      const auto share = static_cast<double>(past.values.all[i] ? past.length.count() : 0);
      sum += past.values.all[i].value_or(0) * share;
      weight += share;
    }
    means.all[i] = sum / weight;
  }
  return means;
}

void Tracker::AddCard(Time now, const CardSample& card, const Census& census, NodeState& state) {
  DeviceSample whole = card[0];
  CardState& known = cards_[whole.uuid.data()];
  known = {whole.index, whole.uuid.data(), whole.minor, whole.error == 0, std::nullopt, known.xids, known.last_xid};
  // A new reader knows nothing of earlier Xids.
  if (std::optional<double>& xid = whole.values[DcgmField::kXid]) {
    known.xids = known.xids.value_or(0) + whole.new_xids;
    known.last_xid = whole.new_xids > 0 ? *xid : known.last_xid;
    xid = known.last_xid;
  }
  if (!known.is_up) {
    return;
  }
  int unattributed = 0;
  // As in dcgm-exporter, a card's instances stand in its place.
  for (std::size_t i = card.size() > 1 ? 1 : 0; i < card.size(); ++i) {
    DeviceState& device = state.devices.emplace_back(DeviceState{card[i]});
    DeviceSample& sample = device.sample;
    constexpr auto kShared = static_cast<std::ptrdiff_t>(DcgmField::kPower);
    std::copy(whole.values.all.begin() + kShared, whole.values.all.end(), sample.values.all.begin() + kShared);
    Track& track = tracks_[fmt::format("{}/{}/{}/{}", known.uuid, sample.instance.value_or(0), sample.profile.data(),
                                       sample.mig_uuids[0].data())];
    track.seen = now;
    const Charges charges = census.Charge(sample);
    unattributed += charges.unattributed;
    UpdateHolders(track, now, charges, census);
    sample.values = Average(track, now, sample.values);
    for (const auto& [workload, tenure] : track.tenures) {
      device.holders.push_back(tenure.holder);
    }
  }
  if (std::ranges::all_of(card, &DeviceSample::lists_processes)) {
    known.unattributed = unattributed;
  }
}

NodeState Tracker::Add(Time now, const std::vector<CardSample>& cards, int count, const Census& census) {
  NodeState state{.cpu_seconds = census.CpuSeconds(), .knows_grants = census.knows_grants()};
  for (auto& [uuid, card] : cards_) {
    card.is_up = false;
    card.unattributed.reset();
  }
  for (const CardSample& card : cards) {
    if (card[0].uuid[0] != '\0') {
      AddCard(now, card, census, state);
    }
  }
  std::erase_if(tracks_, [&](const auto& entry) { return now - entry.second.seen > kForgetAfter; });
  for (const auto& [uuid, card] : cards_) {
    state.cards.push_back(card);
  }
  for (int index = 0; index < count; ++index) {
    if (std::ranges::count(state.cards, index, &CardState::index) == 0) {
      state.cards.push_back({.index = index});
    }
  }
  std::ranges::stable_sort(state.cards, {}, &CardState::index);
  return state;
}

}  // namespace unidle::node::agent
