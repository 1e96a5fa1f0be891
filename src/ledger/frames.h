#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/telemetry.h"

namespace unidle {

// Everything that one device reported at one moment.
struct Frame {
  Time time;
  Span span;            // The time that the readings stand for: half-way to their neighbours, but not across a gap.
  Duration interval{};  // The usual time between samples here.
  std::optional<double> kernel;
  std::optional<double> rated_power_w;  // Of the card's model, for telemetry that states no limit.
  std::array<std::optional<double>, kMetricCount> readings{};
  std::vector<std::uint32_t> holders;

  std::optional<double> operator[](Metric metric) const { return readings[static_cast<std::size_t>(metric)]; }
};

// Gives a device's frames in time order, holding only a few samples of each metric.
class FrameReader {
 public:
  // For a snapshot there is one frame, which spans kSnapshotSpan.
  FrameReader(const Telemetry& telemetry, const Device& device, bool snapshot);

  [[nodiscard]] bool done() const { return done_; }
  [[nodiscard]] const Frame& frame() const { return frame_; }
  void Advance();

 private:
  // One moment of the metric that sets the pace.
  struct Tick {
    Time time;
    double value = 0;
    std::vector<std::uint32_t> holders;
  };
  struct Follower {
    Metric metric;
    SampleStore::Cursor cursor;
    std::optional<Sample> previous;
  };

  void ReadSnapshot(const Telemetry& telemetry, const Device& device);
  void ReadAhead();
  [[nodiscard]] std::optional<Duration> GapAfter(std::int64_t tick) const;
  [[nodiscard]] Duration LocalInterval() const;
  void BridgeHolders();
  void Follow(Follower& follower);
  Tick& TickAt(std::int64_t tick) { return ticks_[static_cast<std::size_t>(tick) % ticks_.size()]; }

  Metric pace_ = Metric::kOther;
  bool pace_is_kernel_ = false;
  SampleStore::Cursor cursor_;
  std::vector<Follower> followers_;
  std::array<Tick, 32> ticks_;  // A ring around the current tick.
  std::int64_t current_ = -1;
  std::int64_t read_ = 0;
  Frame frame_;
  bool done_ = false;
};

// The metric that gives the device's kernel time, if it reports any. GPU_UTIL is false under MIG.
std::optional<Metric> KernelMetric(const Device& device);
// The time that all the device's samples stand for.
Span SampledSpan(const Telemetry& telemetry, const Device& device);

}  // namespace unidle
