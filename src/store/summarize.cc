#include "store/summarize.h"

#include <algorithm>
#include <cmath>

namespace unidle::store {
namespace {

using Tags = std::vector<std::uint32_t>;

// The samples of one moment: each series of a shared card repeats the card's value.
struct Tick {
  Time time;
  double value = 0;
  Tags tags;

  void Add(Metric metric, const Sample& sample) {
    value = std::max(value, Telemetry::Value(metric, sample));
    if (sample.tag != Telemetry::kNoHolder && !std::ranges::binary_search(tags, sample.tag)) {
      tags.insert(std::ranges::lower_bound(tags, sample.tag), sample.tag);
    }
  }
};

// The ticks of one step.
class Gatherer {
 public:
  Gatherer(const Telemetry& telemetry, Metric metric) : telemetry_(telemetry), metric_(metric) {}

  void Add(Duration time, const Tick& tick) {
    ++count_;
    times_ += time;
    sum_ += tick.value;
    least_ = count_ == 1 ? tick.value : std::min(least_, tick.value);
    most_ = count_ == 1 ? tick.value : std::max(most_, tick.value);
    if (tick.tags.empty()) {
      return;
    }
    auto known = std::ranges::find(labels_, tick.tags, [](const auto& entry) -> const Tags& { return entry.first; });
    if (known == labels_.end()) {
      known = labels_.emplace(known, tick.tags, 0);
    }
    ++known->second;
  }

  // Adds the point, under the labels that were seen most, and begins anew.
  void Finish(Summary& summary) {
    Holders holders;
    if (!labels_.empty()) {
      for (const std::uint32_t tag : std::ranges::max(labels_, {}, &std::pair<Tags, int>::second).first) {
        holders.emplace_back(telemetry_.holders()[tag].account, telemetry_.holders()[tag].name);
      }
      std::ranges::sort(holders);
    }
    summary.points[static_cast<std::size_t>(metric_)].push_back(
        {times_ / count_, std::llrint(Value() / QuantumOf(metric_)), count_, summary.IndexOf(holders)});
    count_ = 0;
    times_ = {};
    sum_ = 0;
    labels_.clear();
  }

 private:
  [[nodiscard]] double Value() const {
    if (IsRatio(metric_) || metric_ == Metric::kPowerW || metric_ == Metric::kEnergyJ) {
      return sum_ / static_cast<double>(count_);
    }
    return metric_ == Metric::kMemoryFreeMib ? least_ : most_;
  }

  const Telemetry& telemetry_;
  Metric metric_;
  std::int64_t count_ = 0;
  Duration times_{};
  double sum_ = 0;
  double least_ = 0;
  double most_ = 0;
  std::vector<std::pair<Tags, int>> labels_;
};

void SummarizeTrack(const Telemetry& telemetry, Metric metric, std::uint32_t track, Duration step,
                    std::map<Time, Summary>& summaries) {
  Gatherer gatherer(telemetry, metric);
  Tick tick;
  for (SampleStore::Cursor cursor(telemetry.store(), track); cursor.Peek() != nullptr;) {
    const Time first = cursor.Peek()->time;
    const Time begins = first - (first.time_since_epoch() % kSummaryLength + kSummaryLength) % kSummaryLength;
    const Time ends = std::min(first - (first - begins) % step + step, begins + kSummaryLength);
    while (cursor.Peek() != nullptr && cursor.Peek()->time < ends) {
      tick.time = cursor.Peek()->time;
      tick.value = 0;
      tick.tags.clear();
      for (; cursor.Peek() != nullptr && cursor.Peek()->time == tick.time; cursor.Pop()) {
        tick.Add(metric, *cursor.Peek());
      }
      gatherer.Add(tick.time - begins, tick);
    }
    gatherer.Finish(summaries[begins]);
  }
}

}  // namespace

std::map<Time, Summary> Summarize(const Telemetry& telemetry, const Device& device, Duration step) {
  std::map<Time, Summary> summaries;
  const bool has_power = device.tracks[static_cast<std::size_t>(Metric::kPowerW)].has_value();
  for (std::size_t i = 0; i < kMetricCount; ++i) {
    const auto metric = static_cast<Metric>(i);
    // Energy only stands in for power.
    if (const std::optional<std::uint32_t> track = device.tracks[i];
        track && (metric != Metric::kEnergyJ || !has_power)) {
      SummarizeTrack(telemetry, metric, *track, StepOf(metric, step), summaries);
    }
    if (const std::vector<Sample> untimed = device.Untimed(metric); !untimed.empty()) {
      Tick tick;
      for (const Sample& sample : untimed) {
        tick.Add(metric, sample);
      }
      Gatherer gatherer(telemetry, metric);
      gatherer.Add({}, tick);
      gatherer.Finish(summaries[kUntimed]);
    }
  }
  return summaries;
}

}  // namespace unidle::store
