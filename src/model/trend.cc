#include "model/trend.h"

#include <algorithm>
#include <cmath>

namespace unidle {

void Trend::Add(double at_s, std::optional<double> value) {
  constexpr double kBuckets = 512;
  if (!value || !std::isfinite(*value) || !std::isfinite(at_s) || at_s < 0) {
    return;
  }
  while (at_s >= kBuckets * width_s_) {
    std::vector<Bucket> wider((buckets_.size() + 1) / 2);
    for (std::size_t i = 0; i < buckets_.size(); ++i) {
      wider[i / 2].sum += buckets_[i].sum;
      wider[i / 2].count += buckets_[i].count;
    }
    buckets_ = std::move(wider);
    width_s_ *= 2;
  }
  const auto index = static_cast<std::size_t>(at_s / width_s_);
  buckets_.resize(std::max(buckets_.size(), index + 1));
  buckets_[index].sum += *value;
  ++buckets_[index].count;
  peak_ = std::max(peak_, value);
}

std::optional<double> Trend::Mean(Period period) const {
  Bucket all;
  for (std::size_t i = 0; i < buckets_.size(); ++i) {
    if (period.Contains(MiddleOf(i))) {
      all.sum += buckets_[i].sum;
      all.count += buckets_[i].count;
    }
  }
  return all.count == 0 ? std::nullopt : std::optional(all.sum / static_cast<double>(all.count));
}

std::vector<std::pair<double, double>> Trend::Points() const {
  std::vector<std::pair<double, double>> points;
  for (std::size_t i = 0; i < buckets_.size(); ++i) {
    if (buckets_[i].count > 0) {
      points.emplace_back(MiddleOf(i), buckets_[i].sum / static_cast<double>(buckets_[i].count));
    }
  }
  return points;
}

}  // namespace unidle
