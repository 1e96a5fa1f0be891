#pragma once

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
