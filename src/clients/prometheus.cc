#include "clients/prometheus.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "formats/telemetry/readers.h"

namespace unidle {
namespace {

// Prometheus refuses over 11,000 points a series. A query starts small and grows while its answers stay small.
constexpr std::int64_t kMostPoints = 10'800;
constexpr std::int64_t kFirstPoints = 1'350;
constexpr std::size_t kComfortableBytes = 16 * limits::kMib;

struct Query {
  std::string metric;
  std::string expression;
  Duration shift{};
};

// Each point summarizes the samples of one step. A bare selector would instead pick one sample, and would carry a
// series that has ended forward for five minutes.
class Queries {
 public:
  explicit Queries(const PrometheusOptions& options) : options_(options) {}

  [[nodiscard]] std::vector<Query> Gpus() const {
    std::vector<Query> queries;
    for (const char* name : {"DEV_GPU_UTIL", "PROF_GR_ENGINE_ACTIVE", "PROF_SM_ACTIVE", "PROF_SM_OCCUPANCY",
                             "PROF_PIPE_TENSOR_ACTIVE", "PROF_DRAM_ACTIVE", "DEV_POWER_USAGE"}) {
      queries.push_back(Gpu("avg", name));
    }
    for (const char* name : {"DEV_FB_USED", "DEV_XID_ERRORS", "DEV_ECC_DBE_VOL_TOTAL", "DEV_POWER_MGMT_LIMIT"}) {
      queries.push_back(Gpu("max", name));
    }
    queries.push_back(Gpu("min", "DEV_FB_FREE"));
    return queries;
  }

  // Only pods that ask for GPUs or run on GPU nodes matter, and the others can be most of a cluster's series.
  [[nodiscard]] std::vector<Query> Pods() const {
    const std::string gpu = R"(resource=~"(nvidia|amd)_com_.*")";
    const std::string requests = "kube_pod_container_resource_requests";
    const std::string relevant = fmt::format(
        " and on(namespace,pod,exported_namespace,exported_pod) ({} or ({} and on(node) {}))",
        Over("max", requests, gpu), Over("max", "kube_pod_info"), Over("max", "kube_node_status_capacity", gpu));
    const std::string resources = R"(resource=~"cpu|memory|(nvidia|amd)_com_.*")";
    std::vector<Query> queries;
    const auto add = [&](const std::string& metric, const std::string& matchers, const std::string& filter) {
      queries.push_back({metric, Over("max", metric, matchers) + filter, Duration{1} - options_.step});
    };
    for (const char* name : {"capacity", "allocatable"}) {
      add(std::string("kube_node_status_") + name, resources, "");
    }
    for (const char* name : {"spec_unschedulable", "labels", "annotations"}) {
      add(std::string("kube_node_") + name, "", "");
    }
    add("kube_node_status_condition", R"(condition="Ready",status!="true")", "");
    for (const char* name : {"container_resource_requests", "init_container_resource_requests"}) {
      add(std::string("kube_pod_") + name, resources, relevant);
    }
    add("kube_pod_status_phase", R"(phase=~"Succeeded|Failed")", " > 0" + relevant);
    for (const char* name : {"info", "created", "start_time", "status_scheduled_time", "status_ready_time",
                             "completion_time", "labels", "annotations"}) {
      add(std::string("kube_pod_") + name, "", relevant);
    }
    return queries;
  }

 private:
  // The range is a millisecond short of the step, since Prometheus 2 includes both of its ends.
  [[nodiscard]] std::string Over(const char* function, const std::string& metric,
                                 const std::string& matchers = "") const {
    const std::string all = matchers + (matchers.empty() || options_.selector.empty() ? "" : ",") + options_.selector;
    return fmt::format("{}_over_time({}{}[{}ms])", function, metric, all.empty() ? "" : "{" + all + "}",
                       options_.step.count() - 1);
  }

  [[nodiscard]] Query Gpu(const char* function, const char* name) const {
    const std::string metric = std::string("DCGM_FI_") + name;
    return {metric, Over(function, metric), Duration{1} - options_.step / 2};
  }

  const PrometheusOptions& options_;
};

class Fetcher {
 public:
  Fetcher(const PrometheusOptions& options, Span period, const Input& source, Records& records, Progress& progress)
      : options_(options),
        period_(period),
        source_(source),
        records_(records),
        progress_(progress),
        client_(options.http),
        base_(options.base()) {}

  Status Fetch(const std::vector<Query>& queries, std::string_view what) {
    const std::int64_t points = (period_.length() + options_.step - Duration{1}) / options_.step;
    for (std::size_t i = 0; i < queries.size(); ++i) {
      std::int64_t most = kMostPoints;
      for (std::int64_t first = 0, count = kFirstPoints; first < points;) {
        const double done = (static_cast<double>(i) + static_cast<double>(first) / static_cast<double>(points)) /
                            static_cast<double>(queries.size());
        progress_.Show(fmt::format("Prometheus, {}: {} ({})", what, FormatPercent(done), queries[i].metric));
        count = std::min(count, points - first);
        const std::optional<std::size_t> bytes = UNIDLE_TRY(FetchRange(queries[i], first, count));
        if (!bytes) {
          most = count /= 2;
          continue;
        }
        first += count;
        count = std::min(*bytes < kComfortableBytes ? count * 2 : count, most);
      }
    }
    return {};
  }

 private:
  // The answer's size; nothing where the server wants a smaller question.
  Result<std::optional<std::size_t>> FetchRange(const Query& query, std::int64_t first, std::int64_t count) {
    const auto last_moment_of = [&](std::int64_t point) {
      return EpochSeconds(period_.from + options_.step * (point + 1) - Duration{1});
    };
    const HttpReply reply = UNIDLE_TRY(client_.Get(
        fmt::format("{}/api/v1/query_range?query={}&start={:.3f}&end={:.3f}&step={}", base_, ForUrl(query.expression),
                    last_moment_of(first), last_moment_of(first + count - 1), Seconds(options_.step))));
    const Json answer = reply.too_large ? Json() : parser_.Parse(reply.body).value_or(Json());
    const std::string_view error = answer["error"].String();
    if (count > 1 && (reply.too_large || ContainsAny(error, {"too many samples", "maximum resolution", "timed out",
                                                             "exceeded", "too many points"}))) {
      return std::nullopt;
    }
    if (reply.status != 200 || answer["status"].String() != "success") {
      std::string cause = error.empty() ? "not a Prometheus answer; check the URL" : Shorten(error, 300);
      if (reply.status == 401 || reply.status == 403) {
        cause = "it wants credentials; give --prometheus-token-file";
      }
      return ExternalError(fmt::format("{} answered {}: {}", source_.name(), reply.status, cause));
    }
    if (answer["warnings"].At(0).present()) {
      records_.notes.Warn("prometheus_warning", "Prometheus warned that its answer may be incomplete",
                          answer["warnings"].At(0).String());
    }
    for (const Json series : answer["data"]["result"].Items()) {
      records_.Count(
          TryPrometheusSeries(series, {query.metric, query.shift}, source_, records_).value_or(Parsed<void>()), source_,
          1);
    }
    UNIDLE_TRY(records_.telemetry->store().status());
    return reply.body.size();
  }

  const PrometheusOptions& options_;
  Span period_;
  const Input& source_;
  Records& records_;
  Progress& progress_;
  HttpClient client_;
  JsonParser parser_;
  std::string base_;
};

void ReportCoverage(Span period, Duration step, Records& records) {
  Span covered = kNever;
  for (const Device& device : records.telemetry->devices()) {
    const Span extent = records.telemetry->Extent(device);
    covered = {std::min(covered.from, extent.from - step / 2), std::max(covered.to, extent.to + step / 2)};
  }
  if (records.telemetry->devices().empty()) {
    records.notes.Warn("prometheus_coverage", "Prometheus has no dcgm-exporter metrics for this period");
  } else if (covered.length() < period.length() * 9 / 10) {
    records.notes.Warn("prometheus_coverage", fmt::format("Prometheus has GPU metrics from {} to {} only",
                                                          FormatIso(covered.from), FormatIso(covered.to)));
  }
}

}  // namespace

std::string PrometheusOptions::base() const {
  std::string_view address = url;
  while (address.ends_with('/')) {
    address.remove_suffix(1);
  }
  if (constexpr std::string_view kApi = "/api/v1"; address.ends_with(kApi)) {
    address.remove_suffix(kApi.size());
  }
  return std::string(address);
}

Status CollectPrometheus(const PrometheusOptions& options, Span period, Records& records, Progress& progress) {
  const Input source = UNIDLE_TRY(Input::FromBytes("", DisplayUrl(options.url)));
  records.sources.push_back({.name = source.name()});
  const Queries queries(options);
  Fetcher fetcher(options, period, source, records, progress);
  UNIDLE_TRY(fetcher.Fetch(queries.Gpus(), "GPUs"));
  if (!records.has_job_history) {
    UNIDLE_TRY(fetcher.Fetch(queries.Pods(), "pods"));
  }
  records.SetFormat("Prometheus API");
  if (records.sources.back().records == 0 && records.sources.size() == 1) {
    return InputError(
        fmt::format("{} has no dcgm-exporter or kube-state-metrics series from {} to {}; try --from and --to",
                    source.name(), FormatIso(period.from), FormatIso(period.to)));
  }
  ReportCoverage(period, options.step, records);
  return {};
}

}  // namespace unidle
