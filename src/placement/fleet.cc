#include "placement/fleet.h"

#include <algorithm>
#include <numeric>

namespace unidle::placement {

Fleet::Fleet(std::vector<MachineSpec> specs, Conditions* conditions)
    : conditions_(conditions), specs_(std::move(specs)), entries_(specs_.size()) {
  std::map<MachineSpec, std::uint32_t> build_ids;
  for (const MachineSpec& spec : specs_) {
    MachineSpec build = spec;
    build.rack = 0;
    const auto [entry, is_new] = build_ids.try_emplace(build, builds_.size());
    if (is_new) {
      builds_.push_back({Machine(build)});
    }
    ++builds_[entry->second].count;
    entries_[size()].build = entry->second;
    kinds_.resize(std::max<std::size_t>(kinds_.size(), spec.kind + 1));
    racks_.resize(std::max<std::size_t>(racks_.size(), spec.rack + 1));
    entries_[size()].position = static_cast<std::uint32_t>(kinds_[spec.kind].size());
    kinds_[spec.kind].push_back(size());
    racks_[spec.rack].push_back(size());
    machines_.emplace_back(spec);
  }
  free_by_kind_.resize(kinds_.size());
  free_by_rack_.resize(racks_.size());
  for (std::uint32_t node = 0; node < size(); ++node) {
    SetOpen(node, true);
  }
  std::vector<std::uint32_t> all(kinds_.size());
  std::iota(all.begin(), all.end(), 0);
  Reach(all);
}

ReachId Fleet::Reach(const std::vector<std::uint32_t>& kinds) {
  const auto [entry, is_new] = reach_ids_.try_emplace(kinds, reaches_.size());
  if (is_new) {
    KindSet& set = reaches_.emplace_back(kinds, std::vector<char>(kinds_.size()));
    for (const std::uint32_t kind : kinds) {
      set.has[kind] = 1;
    }
  }
  return entry->second;
}

std::int64_t Fleet::FreeMilli(ReachId reach) const {
  std::int64_t sum = 0;
  for (const std::uint32_t kind : KindsIn(reach)) {
    sum += free_by_kind_[kind];
  }
  return sum;
}

std::int64_t Fleet::FreeMilliOfDomain(const Gang& gang, std::uint32_t domain) const {
  if (gang.level == 0) {
    return free_by_rack_[domain];
  }
  std::int64_t sum = 0;
  for (const std::uint32_t node : DomainsOf(gang)[domain]) {
    sum += is_open(node) ? machines_[node].free_milli() : 0;
  }
  return sum;
}

bool Fleet::Upholds(const Seat& seat) const {
  if (seat.need.terms == 0) {
    return true;
  }
  conditions_->Give(seat);
  const bool allowed = conditions_->Allow(seat);
  conditions_->Take(seat);
  return allowed;
}

void Fleet::AddFree(std::uint32_t node, std::int64_t milli) {
  free_by_kind_[specs_[node].kind] += milli;
  free_by_rack_[specs_[node].rack] += milli;
  Touch(node);
}

void Fleet::Take(const Seat& seat) {
  machines_[seat.node].Take(seat);
  if (seat.need.terms != 0) {
    conditions_->Take(seat);
  }
  AddFree(seat.node, is_open(seat.node) ? -seat.need.gpu_milli() : 0);
}

void Fleet::Give(const Seat& seat) {
  machines_[seat.node].Give(seat);
  if (seat.need.terms != 0) {
    conditions_->Give(seat);
  }
  AddFree(seat.node, is_open(seat.node) ? seat.need.gpu_milli() : 0);
}

void Fleet::SetOpen(std::uint32_t node, bool open) {
  if (is_open(node) == open) {
    return;
  }
  entries_[node].open = open;
  const std::int64_t sign = open ? 1 : -1;
  std::size_t& open_of_build = builds_[entries_[node].build].open;
  open_of_build = open ? open_of_build + 1 : open_of_build - 1;
  open_nodes_ += sign;
  open_milli_ += sign * specs_[node].gpus * kWhole;
  AddFree(node, sign * machines_[node].free_milli());
}

void Fleet::Touch(std::uint32_t node) {
  Entry& entry = entries_[node];
  entry.stamp = ++stamp_;
  if (newest_ == node) {
    return;
  }
  if (entry.newer != kEnd) {
    entries_[entry.newer].older = entry.older;
  }
  if (entry.older != kEnd) {
    entries_[entry.older].newer = entry.newer;
  }
  entry.older = newest_;
  entry.newer = kEnd;
  if (newest_ != kEnd) {
    entries_[newest_].newer = node;
  }
  newest_ = node;
}

}  // namespace unidle::placement
