#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "formats/records.h"

// Each Try function reads the input if `head`, its first lines, shows it to be of that kind, and otherwise returns
// nothing.
namespace unidle {

// Prometheus' text format and OpenMetrics, with or without timestamps.
std::optional<Status> TryExposition(const std::vector<std::string>& head, Input& input, Records& records);
std::optional<Status> TrySmiCsv(const std::vector<std::string>& head, Input& input, Records& records);
std::optional<Status> TrySmiXml(const std::vector<std::string>& head, Input& input, Records& records);
std::optional<Status> TryDmon(const std::vector<std::string>& head, Input& input, Records& records);

// What a query knows of its answer that the answer does not say.
struct QueryContext {
  std::string metric;  // Functions such as avg_over_time drop the name.
  Duration shift{};    // From a point's time to the moment that it stands for.
};

// Reads one series of a Prometheus answer; nothing if `item` is not one.
std::optional<Parsed<void>> TryPrometheusSeries(Json item, const QueryContext& context, const Input& input,
                                                Records& records);
// Reads the object around the series; nothing if it is not Prometheus'.
std::optional<Status> TryPrometheusEnvelope(Json root, const Input& input, Records& records);

}  // namespace unidle
