#include "replay/sharing.h"

#include <algorithm>
#include <cmath>

namespace unidle::replay {
namespace {

// Sampled peaks miss the true one, and each process has a context of its own.
constexpr double kMemoryHeadroom = 1.1;
constexpr int kShareStep = 50;
constexpr int kLargestShare = 900;

}  // namespace

std::optional<Footprint> FootprintOf(const Run& run, const RunUsage* usage, Span window) {
  if (usage == nullptr) {
    return std::nullopt;
  }
  Buckets hours;
  for (const auto& [node, buckets] : usage->by_node) {
    hours.Add(buckets);
  }
  const double measured = Measured(hours);
  if (measured <= 0 || 2 * measured < run.GpuHoursIn(window)) {
    return std::nullopt;
  }
  return Footprint{KernelTime(hours) / measured, hours[Bucket::kWorking] / measured};
}

bool Shrink(placement::Need& need, Sharing sharing, Footprint footprint, double memory, int card_slices) {
  memory *= kMemoryHeadroom;
  if (sharing != Sharing::kMig) {
    const double share = std::min(std::max(memory, sharing == Sharing::kMps ? footprint.sm : footprint.kernel), 1.0);
    const int milli =
        std::max(1, static_cast<int>(std::ceil(share * placement::kWhole / kShareStep - 1e-6))) * kShareStep;
    need.milli = milli <= kLargestShare ? milli : need.milli;
    return milli <= kLargestShare;
  }
  for (const placement::MigShape shape : placement::ShapesOfCard(card_slices)) {
    const placement::MigRule& rule = RuleOf(shape);
    const double slots = placement::SlotsOfCard(card_slices);
    if (rule.slices < card_slices && rule.slots >= memory * slots && rule.slices + 1e-6 >= footprint.sm * card_slices) {
      need.mig = shape;
      need.milli = rule.milli();
      return true;
    }
  }
  return false;
}

double Stretch(Sharing sharing, const placement::Need& need, Footprint own, Footprint others) {
  if (need.mig != placement::MigShape::kNone) {
    const placement::MigRule& rule = RuleOf(need.mig);
    return 1 - own.kernel + std::max(own.kernel, own.sm * rule.card_slices / rule.slices);
  }
  return 1 + (sharing == Sharing::kMps ? own.sm * others.sm : own.kernel * others.kernel);
}

}  // namespace unidle::replay
