#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/http.h"
#include "base/json.h"
#include "base/time.h"
#include "clients/prometheus.h"

namespace unidle {

// Between our clock and the server's. Beyond it reclaim does not act, and doctor says so.
constexpr Duration kMostSkew = std::chrono::seconds{30};

struct RawSeries {
  struct Sample {
    Time time;
    double value = 0;
  };

  std::map<std::string, std::string, std::less<>> labels;  // With __name__.
  std::vector<Sample> samples;                             // In order, and without NaN.

  // Empty where it is absent.
  [[nodiscard]] std::string_view Label(std::string_view name) const {
    const auto found = labels.find(name);
    return found == labels.end() ? std::string_view() : found->second;
  }
};

// Reads samples as they were stored, with their own times, so that none is carried forward or averaged away.
// An answer that the server calls incomplete is an error.
class PrometheusSamples {
 public:
  explicit PrometheusSamples(const PrometheusOptions& options);

  Result<Time> Clock();
  // Adds the series that the label matchers select, over the last `length` by the server's clock.
  Status Fetch(const std::string& matchers, Duration length, std::vector<RawSeries>& into);

 private:
  Result<Json> Ask(const std::string& query);

  std::string base_;
  std::string selector_;
  HttpClient client_;
  JsonParser parser_;
};

}  // namespace unidle
