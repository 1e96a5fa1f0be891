#include <cmath>

#include "base/escape.h"
#include "formats/telemetry/readers.h"
#include "formats/telemetry/series_sink.h"

namespace unidle {

std::optional<Parsed<void>> TryPrometheusSeries(Json item, const QueryContext& context, const Input& input,
                                                Records& records) {
  if (!item["metric"].is_object() || !(item["value"].is_array() || item["values"].is_array())) {
    return std::nullopt;
  }
  Labels labels;
  for (const auto& [name, value] : item["metric"].Members()) {
    labels[std::string(name)] = value.Text();
  }
  const std::string metric = context.metric.empty() ? item["metric"]["__name__"].Text() : context.metric;
  if (metric.empty() && (labels.contains("UUID") || labels.contains("gpu"))) {
    return Unreadable("the series has no __name__; query the metric itself, with no function around it");
  }
  const SeriesSink sink = UNIDLE_TRY(SeriesSink::For(metric, labels, input, records));
  if (!sink.used()) {
    return Parsed<void>();
  }
  records.SetFormat("Prometheus JSON");
  for (const Json point : item["values"].is_array() ? item["values"].Items() : std::vector{item["value"]}) {
    const auto time = records.options.times.FromNumber(point.At(0).Number().value_or(-1));
    if (!time) {
      return Unreadable("a sample's time is not a time", point.At(0).Text());
    }
    sink.Add(*time + context.shift, point.At(1).Number().value_or(NAN), records);
  }
  return Parsed<void>();
}

std::optional<Status> TryPrometheusEnvelope(Json root, const Input& input, Records& records) {
  if (root["status"].String() == "error" && root["error"].present()) {
    return InputError(input.name() + ": Prometheus answered with an error: " + Quoted(root["error"].String()));
  }
  if (!root["data"]["resultType"].present() && !root["resultType"].present()) {
    return std::nullopt;
  }
  const Source& source = records.sources.back();
  if (source.format.empty() && source.skipped == 0) {
    return UnusableError(input.name() +
                         ": this Prometheus answer has no series from dcgm-exporter (DCGM_FI_*) or kube-state-metrics");
  }
  return Status();
}

}  // namespace unidle
