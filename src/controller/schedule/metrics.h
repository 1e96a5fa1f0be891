#pragma once

#include <array>
#include <map>
#include <string>

#include "live/shadow.h"

namespace unidle::controller {

class Histogram {
 public:
  void Add(double seconds);
  [[nodiscard]] std::string Text(std::string_view name) const;

 private:
  static constexpr std::array kBounds = {0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0, 3600.0, 86400.0};

  std::array<std::int64_t, kBounds.size() + 1> counts_{};
  double sum_ = 0;
};

// What is counted for as long as the process lives.
struct Counters {
  std::int64_t bindings = 0;
  std::map<std::string, std::int64_t> evictions{
      {"gang", 0}, {"move", 0}, {"order", 0}, {"priority", 0}, {"reclaim", 0}};
  std::int64_t rejections = 0;
  std::int64_t relists = 0;
  std::map<int, std::int64_t> api_errors;
  Histogram binding_seconds;
  Histogram cycle_seconds;
};

// In Prometheus's text format. A replica that does not lead has no engine.
std::string MetricsText(const Counters& counters, live::Engine* engine);
std::string MetricsText(const live::Comparison& comparison);

}  // namespace unidle::controller
