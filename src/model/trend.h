#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace unidle {

// Seconds since a job began.
struct Period {
  double from_s = 0;
  double to_s = std::numeric_limits<double>::infinity();
  double gap_from_s = 0;  // A stretch that is left out.
  double gap_to_s = 0;

  [[nodiscard]] bool Contains(double at_s) const {
    return at_s >= from_s && at_s <= to_s && (at_s < gap_from_s || at_s >= gap_to_s);
  }
  [[nodiscard]] double LengthUntil(double end_s) const {
    const double to = std::min(to_s, end_s);
    return to - from_s - std::max(0.0, std::min(to, gap_to_s) - std::max(from_s, gap_from_s));
  }
};

// One reading over the life of a job, in bounded memory: its buckets widen as the job goes on.
class Trend {
 public:
  void Add(double at_s, std::optional<double> value);

  // Over the buckets whose middle lies in the period.
  [[nodiscard]] std::optional<double> Mean(Period period = {}) const;
  [[nodiscard]] std::optional<double> peak() const { return peak_; }
  [[nodiscard]] std::vector<std::pair<double, double>> Points() const;

 private:
  struct Bucket {
    double sum = 0;
    std::int64_t count = 0;
  };

  [[nodiscard]] double MiddleOf(std::size_t bucket) const { return (static_cast<double>(bucket) + 0.5) * width_s_; }

  std::vector<Bucket> buckets_;
  double width_s_ = 0.5;
  std::optional<double> peak_;
};

}  // namespace unidle
