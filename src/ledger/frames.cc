#include "ledger/frames.h"

#include <algorithm>

#include "model/history.h"

namespace unidle {
namespace {

// Samples further apart than this are separate looks, however regular.
constexpr Duration kLongestInterval = std::chrono::hours{6};
// A gap of more than this many usual intervals is unmeasured.
constexpr int kLongestBridge = 3;
constexpr std::int64_t kTicksAhead = 24;
// Twice the longest usual time between scrapes.
constexpr Duration kLongestUnlabelled = std::chrono::minutes{2};

constexpr std::size_t At(Metric metric) { return static_cast<std::size_t>(metric); }

bool Reports(const Device& device, Metric metric) {
  return device.tracks[At(metric)] || !device.Untimed(metric).empty();
}

void AddHolder(std::uint32_t holder, std::vector<std::uint32_t>& holders) {
  const auto place = std::ranges::lower_bound(holders, holder);
  if (holder != Telemetry::kNoHolder && (place == holders.end() || *place != holder)) {
    holders.insert(place, holder);
  }
}

}  // namespace

std::optional<Metric> KernelMetric(const Device& device) {
  if (!device.is_instance && Reports(device, Metric::kGpuUtil)) {
    return Metric::kGpuUtil;
  }
  if (Reports(device, Metric::kEngineActive)) {
    return Metric::kEngineActive;
  }
  return std::nullopt;
}

Span SampledSpan(const Telemetry& telemetry, const Device& device) {
  const FrameReader reader(telemetry, device, false);
  const Span extent = telemetry.Extent(device);
  return reader.done() ? kNever
                       : Span{extent.from - reader.frame().interval / 2, extent.to + reader.frame().interval / 2};
}

FrameReader::FrameReader(const Telemetry& telemetry, const Device& device, bool snapshot) {
  if (snapshot) {
    ReadSnapshot(telemetry, device);
    return;
  }
  if (!device.is_instance) {
    frame_.rated_power_w = RatedPowerW(telemetry.cards()[device.card].model);
  }
  const auto has_track = [&](Metric metric) { return device.tracks[At(metric)].has_value(); };
  const std::optional<Metric> kernel = KernelMetric(device);
  pace_is_kernel_ = kernel && has_track(*kernel);
  for (std::size_t i = kMetricCount; i-- > 0;) {
    pace_ = device.tracks[i] ? static_cast<Metric>(i) : pace_;
  }
  if (kernel && pace_is_kernel_) {
    pace_ = *kernel;
  }
  for (std::size_t i = 0; i < kMetricCount; ++i) {
    const auto metric = static_cast<Metric>(i);
    const std::optional<std::uint32_t>& track = device.tracks[i];
    if (!track) {
      continue;
    }
    if (metric == pace_) {
      cursor_ = SampleStore::Cursor(telemetry.store(), *track);
    } else if (metric >= Metric::kEngineActive && metric <= Metric::kEnergyJ) {
      followers_.push_back({metric, SampleStore::Cursor(telemetry.store(), *track), {}});
    }
  }
  Advance();
}

void FrameReader::ReadSnapshot(const Telemetry& telemetry, const Device& device) {
  frame_ = {.time = kSnapshotSpan.from, .span = kSnapshotSpan, .interval = kSnapshotSpan.length()};
  done_ = true;
  const bool use_timed = !telemetry.IsHistory();
  for (std::size_t i = 0; i < kMetricCount; ++i) {
    std::vector<Sample> samples = device.Untimed(static_cast<Metric>(i));
    if (const auto& track = device.tracks[i]; use_timed && track) {
      for (SampleStore::Cursor cursor(telemetry.store(), *track); cursor.Peek() != nullptr; cursor.Pop()) {
        samples.push_back(*cursor.Peek());
      }
    }
    for (const Sample& sample : samples) {
      frame_.readings[i] = std::max(frame_.readings[i].value_or(0), Telemetry::Value(static_cast<Metric>(i), sample));
      AddHolder(sample.tag, frame_.holders);
      done_ = false;
    }
  }
  if (const auto kernel = KernelMetric(device)) {
    frame_.kernel = frame_[*kernel];
  }
}

// Samples of one moment are one tick: time-sliced pods and overlapping exports each repeat the card's value.
void FrameReader::ReadAhead() {
  for (; read_ <= current_ + kTicksAhead && cursor_.Peek() != nullptr; ++read_) {
    Tick& tick = TickAt(read_);
    tick.time = cursor_.Peek()->time;
    tick.value = 0;
    tick.holders.clear();
    for (const Sample* sample = cursor_.Peek(); sample != nullptr && sample->time == tick.time;
         sample = cursor_.Peek()) {
      tick.value = std::max(tick.value, Telemetry::Value(pace_, *sample));
      AddHolder(sample->tag, tick.holders);
      cursor_.Pop();
    }
  }
}

std::optional<Duration> FrameReader::GapAfter(std::int64_t tick) const {
  if (tick < 0 || tick + 1 >= read_) {
    return std::nullopt;
  }
  const auto at = static_cast<std::size_t>(tick);
  return ticks_[(at + 1) % ticks_.size()].time - ticks_[at % ticks_.size()].time;
}

// The median of the three gaps on each side, so that it follows a change of scrape interval and ignores an outage.
Duration FrameReader::LocalInterval() const {
  if (GapAfter(current_ - 1) == frame_.interval && GapAfter(current_) == frame_.interval) {
    return frame_.interval;
  }
  std::array<Duration, 6> gaps{};
  gaps.fill(Duration::max());
  std::size_t count = 0;
  for (std::int64_t tick = current_ - 3; tick < current_ + 3; ++tick) {
    if (const auto gap = GapAfter(tick); gap && *gap <= kLongestInterval) {
      gaps[count++] = *gap;
    }
  }
  std::ranges::sort(gaps);
  // With few gaps the shorter is trusted; with six, the longer, since two exporters of one GPU alternate short and
  // long.
  return count == 0 ? Duration() : gaps[count == gaps.size() ? count / 2 : (count - 1) / 2];
}

// Where two exporters report a GPU and only one names its holders, the other's ticks lie between those that do.
void FrameReader::BridgeHolders() {
  const Tick& from = TickAt(current_);
  if (from.holders.empty()) {
    return;
  }
  std::int64_t next = current_ + 1;
  while (next < read_ && TickAt(next).holders.empty()) {
    ++next;
  }
  if (next > current_ + 1 && next < read_ && TickAt(next).holders == from.holders &&
      TickAt(next).time - from.time < kLongestUnlabelled) {
    for (std::int64_t tick = current_ + 1; tick < next; ++tick) {
      TickAt(tick).holders = from.holders;
    }
  }
}

void FrameReader::Follow(Follower& follower) {
  const Sample* next = follower.cursor.Peek();
  for (; next != nullptr && next->time <= frame_.time; next = follower.cursor.Peek()) {
    if (!follower.previous || *next > *follower.previous) {
      follower.previous = *next;
    }
    follower.cursor.Pop();
  }
  const Sample* previous = follower.previous ? &*follower.previous : nullptr;
  const bool between = previous != nullptr && next != nullptr;
  // A metric that is sampled less often than kernel time still counts, up to Prometheus' own five minutes.
  const bool slower = between && next->time - previous->time <= std::chrono::minutes{5};
  const Duration reach = slower ? next->time - previous->time : frame_.interval;
  const Sample* nearest =
      previous == nullptr || (between && next->time - frame_.time < frame_.time - previous->time) ? next : previous;
  std::optional<double>& reading = frame_.readings[At(follower.metric)];
  reading.reset();
  if (nearest != nullptr && std::chrono::abs(nearest->time - frame_.time) <= reach) {
    reading = Telemetry::Value(follower.metric, *nearest);
  }
  if (follower.metric != Metric::kEnergyJ) {
    return;
  }
  // The counter becomes the watts that it implies, for GPUs that report no power. It restarts with the driver.
  if (!between || next->value < previous->value) {
    reading.reset();
  } else {
    reading = (Telemetry::Value(Metric::kEnergyJ, *next) - Telemetry::Value(Metric::kEnergyJ, *previous)) /
              Seconds(next->time - previous->time);
  }
}

void FrameReader::Advance() {
  ++current_;
  ReadAhead();
  done_ = current_ >= read_;
  if (done_) {
    return;
  }
  BridgeHolders();
  const Tick& tick = TickAt(current_);
  const Time previous_end = frame_.span.to;
  const bool bridged_before = current_ > 0 && previous_end == tick.time - (tick.time - frame_.time + Duration{1}) / 2;
  frame_.interval = LocalInterval();
  const std::optional<Duration> gap = GapAfter(current_);
  const bool bridged = gap && *gap <= frame_.interval * kLongestBridge;
  frame_.time = tick.time;
  frame_.span.from = bridged_before
                         ? previous_end
                         : std::max(tick.time - frame_.interval / 2, current_ > 0 ? previous_end : kDistantPast);
  frame_.span.to = tick.time + (bridged ? gap.value_or(Duration()) : frame_.interval) / 2;
  frame_.holders = tick.holders;
  for (Follower& follower : followers_) {
    Follow(follower);
  }
  if (pace_ != Metric::kEnergyJ) {
    frame_.readings[At(pace_)] = tick.value;
  }
  if (pace_is_kernel_) {
    frame_.kernel = tick.value;
  }
}

}  // namespace unidle
