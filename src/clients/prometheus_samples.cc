#include "clients/prometheus_samples.h"

#include <fmt/core.h>

#include <optional>
#include <utility>

#include "base/escape.h"

namespace unidle {

PrometheusSamples::PrometheusSamples(const PrometheusOptions& options)
    : base_(options.base()), selector_(options.selector), client_(options.http) {}

Result<Json> PrometheusSamples::Ask(const std::string& query) {
  const HttpReply reply = UNIDLE_TRY(client_.Get(base_ + "/api/v1/query?query=" + ForUrl(query)));
  const Json answer = reply.too_large ? Json() : parser_.Parse(reply.body).value_or(Json());
  std::string cause;
  if (reply.too_large) {
    cause = "more than the limit of 256 MiB";
  } else if (reply.status == 401 || reply.status == 403) {
    cause = "it wants credentials; give --prometheus-token-file";
  } else if (reply.status != 200 || answer["status"].String() != "success") {
    cause = answer["error"].String().empty() ? "not a Prometheus answer; check the URL" : answer["error"].String();
  } else if (answer["warnings"].At(0).present() || answer["isPartial"].IsTrue()) {
    cause = "its answer may be incomplete. " + answer["warnings"].At(0).Text();
  } else {
    return answer["data"]["result"];
  }
  return ExternalError(fmt::format("{} answered {}: {}", DisplayUrl(base_), reply.status, Shorten(cause, 300)));
}

Result<Time> PrometheusSamples::Clock() {
  const Json result = UNIDLE_TRY(Ask("vector(time())"));
  const std::optional<Time> time = TimeOf(result.At(0)["value"].At(1).Number().value_or(-1));
  if (!time) {
    return ExternalError(DisplayUrl(base_) + " did not tell its time");
  }
  return *time;
}

Status PrometheusSamples::Fetch(const std::string& matchers, Duration length, std::vector<RawSeries>& into) {
  const Json result = UNIDLE_TRY(
      Ask(fmt::format("{{{}{}{}}}[{}ms]", matchers, selector_.empty() ? "" : ",", selector_, length.count())));
  for (const Json item : result.Items()) {
    RawSeries series;
    for (const auto& [name, value] : item["metric"].Members()) {
      series.labels.emplace(name, value.String());
    }
    for (const Json pair : item["values"].Items()) {
      const std::optional<Time> time = TimeOf(pair.At(0).Number().value_or(-1));
      if (const std::optional<double> value = pair.At(1).Number(); time && value) {
        series.samples.push_back({*time, *value});
      }
    }
    into.push_back(std::move(series));
  }
  return {};
}

}  // namespace unidle
