#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.h"
#include "model/telemetry.h"

namespace unidle::store {

// A summary covers one device for this long, from a multiple of it.
constexpr Duration kSummaryLength = std::chrono::hours{2};

// The account and name of each job or pod that a reading was labelled with.
using Holders = std::vector<std::pair<std::string, std::string>>;

// The samples of one step.
struct Point {
  Duration time{};         // Their mean, from the summary's beginning.
  std::int64_t value = 0;  // In the metric's quantum.
  std::int64_t samples = 1;
  std::int64_t holders = 0;  // Into Summary::holders.

  bool operator==(const Point&) const = default;
};

struct Summary {
  std::vector<Holders> holders{Holders()};
  std::array<std::vector<Point>, kMetricCount> points;  // Each in order of time.

  std::int64_t IndexOf(const Holders& wanted);
  // Where both have a step, takes the one that was made from more samples, and of equals the newer.
  void Merge(const Summary& newer, Duration step);

  [[nodiscard]] std::string Pack() const;
  static std::optional<Summary> Unpack(std::string_view bytes);
};

double QuantumOf(Metric metric);
// Kernel time, SM activity and the memory in use are kept at `step`. The rest are kept more coarsely.
Duration StepOf(Metric metric, Duration step);

}  // namespace unidle::store
