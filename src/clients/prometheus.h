#pragma once

#include <string>

#include "base/http.h"
#include "base/progress.h"
#include "formats/records.h"

namespace unidle {

struct PrometheusOptions {
  std::string url;
  HttpOptions http;
  std::string selector;  // Label matchers that every query gets, such as cluster="a".
  Duration step = std::chrono::minutes{1};

  // The address without a last slash or "/api/v1".
  [[nodiscard]] std::string base() const;
};

// Fetches dcgm-exporter's metrics over the period, and kube-state-metrics' where no other job history was read.
Status CollectPrometheus(const PrometheusOptions& options, Span period, Records& records, Progress& progress);

}  // namespace unidle
