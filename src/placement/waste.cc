#include "placement/waste.h"

#include <algorithm>
#include <map>

namespace unidle::placement {
namespace {

// Most GPUs that a random pod could not feed are still saved, by sending them the frugal ones.
constexpr double kUnfedLost = 0.2;

}  // namespace

Waste::Appetite::Appetite(const std::vector<Shape>& shapes, std::int64_t Need::* resource) {
  std::map<double, double> weights;
  double total = 0;
  for (const auto& [need, weight] : shapes) {
    const auto gpu = static_cast<double>(need.gpu_milli());
    total += weight * gpu;
    if (gpu > 0 && need.*resource > 0) {
      weights[static_cast<double>(need.*resource) / gpu] += weight * gpu;
    }
  }
  weight_from_.resize(weights.size() + 1);
  inverse_from_.resize(weights.size() + 1);
  ratios_.resize(weights.size());
  std::size_t i = weights.size();
  for (auto entry = weights.rbegin(); entry != weights.rend(); ++entry, --i) {
    ratios_[i - 1] = entry->first;
    weight_from_[i - 1] = weight_from_[i] + entry->second / total;
    inverse_from_[i - 1] = inverse_from_[i] + entry->second / total / entry->first;
  }
}

double Waste::Appetite::Unfed(double gpu_milli, std::int64_t free) const {
  if (gpu_milli <= 0 || ratios_.empty()) {
    return 0;
  }
  const auto amount = static_cast<double>(free);
  const auto first = static_cast<std::size_t>(std::ranges::upper_bound(ratios_, amount / gpu_milli) - ratios_.begin());
  return weight_from_[first] * gpu_milli - inverse_from_[first] * amount;
}

void Waste::Learn(const Fleet& fleet, const std::vector<Shape>& shapes) {
  values_.Solve(fleet, shapes);
  cpus_ = Appetite(shapes, &Need::millicpus);
  memory_ = Appetite(shapes, &Need::memory_mib);
  std::map<ReachId, double> demand;
  double total = 0;
  for (const auto& [need, weight] : shapes) {
    demand[need.reach] += weight * static_cast<double>(need.gpu_milli());
    total += weight * static_cast<double>(need.gpu_milli());
  }
  confined_.clear();
  for (const auto& [reach, amount] : demand) {
    if (reach != kEverywhere && amount > 0) {
      confined_.emplace_back(reach, amount / total);
    }
  }
}

double Waste::Of(const Machine& machine) const {
  const double free = machine.free_milli();
  return values_.LossOf(machine) +
         kUnfedLost * std::max(cpus_.Unfed(free, machine.millicpus()), memory_.Unfed(free, machine.memory_mib()));
}

// Supposes that the free GPUs will all be asked for, and spreads the confined part of that demand as evenly as its
// reaches allow.
std::vector<double> Waste::Prices(const Fleet& fleet) const {
  constexpr int kRounds = 20;
  const auto all_free = static_cast<double>(fleet.FreeMilli(kEverywhere));
  std::vector<double> pull(fleet.kinds().size());
  std::vector<double> load(pull.size());
  for (std::uint32_t kind = 0; kind < pull.size(); ++kind) {
    pull[kind] = static_cast<double>(fleet.FreeMilliOfKind(kind)) + 1;
  }
  for (int round = 0; round < kRounds && !confined_.empty(); ++round) {
    std::ranges::fill(load, 0);
    for (const auto& [reach, share] : confined_) {
      double sum = 0;
      for (const std::uint32_t kind : fleet.KindsIn(reach)) {
        sum += pull[kind];
      }
      for (const std::uint32_t kind : fleet.KindsIn(reach)) {
        load[kind] += share * all_free * pull[kind] / sum / static_cast<double>(fleet.FreeMilliOfKind(kind) + 1);
      }
    }
    for (std::size_t kind = 0; kind < pull.size(); ++kind) {
      pull[kind] /= std::clamp(load[kind], 1e-3, 1e3);
    }
  }
  for (double& price : load) {
    price = std::min(price, 1.0);
  }
  return load;
}

}  // namespace unidle::placement
