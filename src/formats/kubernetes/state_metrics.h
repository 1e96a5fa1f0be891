#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace unidle {

using Labels = std::map<std::string, std::string, std::less<>>;

// One series of kube-state-metrics, as the stretches in which it kept one value.
struct StateSeries {
  struct Stretch {
    Span seen;  // From its first sample to its last.
    double value = 0;
  };

  std::string metric;
  Labels labels;
  std::vector<Stretch> stretches;
  Duration last_gap{};

  [[nodiscard]] std::string Label(std::string_view name) const;
  [[nodiscard]] double Highest() const;
};

// Collects the series that tell the history of pods and nodes. Memory follows their changes, not their samples.
class StateMetrics {
 public:
  // Samples this far apart are still one stretch, as they are to Prometheus.
  static constexpr Duration kStaleAfter = std::chrono::minutes{5};
  // The longest gap that does not end a stretch, among samples that come every `step`.
  static constexpr Duration Bridge(Duration step) { return std::max(kStaleAfter, 3 * step); }

  // The series to add samples to, or null for a metric that is not used.
  StateSeries* Find(std::string_view metric, const Labels& labels);
  void Add(StateSeries& series, Maybe<Time> time, double value);

  // The commonest time between samples; zero where no series has two.
  [[nodiscard]] Duration Step() const;
  // Every series that has samples, with its stretches in order.
  std::vector<StateSeries> Take();

 private:
  std::map<std::string, StateSeries> series_;
  std::map<std::chrono::seconds, std::int64_t> gaps_;
};

}  // namespace unidle
