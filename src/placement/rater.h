#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "placement/fragmentation.h"
#include "placement/ranking.h"
#include "placement/waste.h"

namespace unidle::placement {

enum class Policy : std::uint8_t {
  kRandom,
  kDotProd,
  kGpuClustering,
  kGpuPacking,
  kBestFit,
  kFgd,
  kUnidle,
  kTightest,  // The node with the fewest free GPUs that will do.
  kSpread,    // The one with the most.
};
constexpr std::array<std::string_view, 9> kPolicyNames = {
    "random", "dotprod", "gpu-clustering", "gpu-packing", "bestfit", "fgd", "unidle", "tightest", "spread"};

constexpr std::string_view NameOf(Policy policy) { return kPolicyNames[static_cast<std::size_t>(policy)]; }

struct Rating {
  double cost = kUnfit;  // Lower is better.
  int card = Machine::kAnyCard;
};

// Says how good a node is for a need under one policy, from what it knows of the workload's mix.
class Rater {
 public:
  explicit Rater(Policy policy) : policy_(policy) {}

  [[nodiscard]] Policy policy() const { return policy_; }
  // Changes whenever ratings given earlier no longer hold.
  [[nodiscard]] std::uint64_t edition() const { return edition_; }

  // Fixes the mix in advance. Otherwise it is learnt from the needs observed.
  void Tell(Mix mix);
  // Call for each need before it is rated.
  void Observe(const Fleet& fleet, const Need& need);

  // For a need that fits. The full cost adds Surcharge, which depends on the rest of the fleet.
  [[nodiscard]] Rating Rate(const Machine& machine, const Need& need) const;
  [[nodiscard]] double Surcharge(std::uint32_t kind, const Need& need) const {
    return prices_.empty() ? 0 : prices_[kind] * static_cast<double>(need.gpu_milli());
  }

 private:
  void Learn(const Fleet& fleet);
  template <typename Measure, typename Cost>
  Rating RateChange(const Machine& machine, const Need& need, const Measure& measure, Cost cost) const;

  Policy policy_;
  Mix mix_;
  bool told_ = false;
  std::int64_t observed_ = 0;
  std::int64_t next_lesson_ = 1;
  std::uint64_t edition_ = 0;
  Fragmentation fragmentation_;
  Waste waste_;
  std::vector<double> prices_;
  mutable Machine after_;  // Scratch, kept for its memory.
  mutable Seat seat_;
};

// The free GPU that a need leaves behind: on its card if it shares one, and otherwise on the node.
double Slack(const Machine& machine, const Need& need);

}  // namespace unidle::placement
