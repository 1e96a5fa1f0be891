#include "formats/kubernetes/state_metrics.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace unidle {

std::string StateSeries::Label(std::string_view name) const {
  const auto found = labels.find(name);
  return found == labels.end() ? "" : found->second;
}

double StateSeries::Highest() const { return std::ranges::max(stretches, {}, &Stretch::value).value; }

StateSeries* StateMetrics::Find(std::string_view metric, const Labels& labels) {
  const bool per_container =
      IsOneOf(metric, {"kube_pod_container_resource_requests", "kube_pod_container_resource_limits",
                       "kube_pod_init_container_resource_requests"});
  if (!per_container &&
      !IsOneOf(metric, {"kube_pod_info", "kube_pod_created", "kube_pod_start_time", "kube_pod_status_scheduled_time",
                        "kube_pod_status_ready_time", "kube_pod_completion_time", "kube_pod_status_phase",
                        "kube_pod_labels", "kube_pod_annotations", "kube_node_status_capacity",
                        "kube_node_status_allocatable", "kube_node_spec_unschedulable", "kube_node_status_condition",
                        "kube_node_labels", "kube_node_annotations"})) {
    return nullptr;
  }
  StateSeries series{.metric = std::string(metric)};
  // Labels that Prometheus adds are dropped, so that a restarted exporter continues its series.
  const bool renamed = labels.contains("exported_pod") || labels.contains("exported_namespace");
  for (const auto& [name, value] : labels) {
    const bool exported = name.starts_with("exported_");
    const std::string plain = exported ? name.substr(9) : name;
    bool keep = IsOneOf(plain, {"resource", "phase", "condition", "status", "created_by_kind"}) ||
                plain.starts_with("label_") || plain.starts_with("annotation_");
    if (metric.starts_with("kube_node")) {
      keep |= plain == "node";
    } else {
      keep |= IsOneOf(plain, {"namespace", "pod", "uid"}) || (plain == "container" && per_container) ||
              (plain == "node" && (per_container || metric == "kube_pod_info"));
    }
    if (keep && !value.empty() && (exported || !renamed || !labels.contains("exported_" + name))) {
      series.labels[plain] = value;
    }
  }
  if (metric == "kube_node_status_condition" &&
      (series.Label("condition") != "Ready" || series.Label("status") == "true")) {
    return nullptr;
  }
  std::string key = series.metric;
  for (const auto& [name, value] : series.labels) {
    key.append("\n").append(name).append("=").append(value);
  }
  return &series_.try_emplace(key, std::move(series)).first->second;
}

void StateMetrics::Add(StateSeries& series, Maybe<Time> time, double value) {
  if (std::isnan(value)) {
    return;
  }
  const Time at = time.value_or(Time());
  if (!series.stretches.empty() && time && series.stretches.back().seen.to != Time()) {
    StateSeries::Stretch& last = series.stretches.back();
    const Duration gap = at - last.seen.to;
    const auto seconds = std::chrono::round<std::chrono::seconds>(std::chrono::abs(gap));
    if (seconds.count() > 0) {
      ++gaps_[seconds];
    }
    const bool steady = gap <= kStaleAfter || gap == series.last_gap;
    series.last_gap = gap;
    if (gap >= Duration() && steady && last.value == value) {
      last.seen.to = at;
      return;
    }
  }
  series.stretches.push_back({{at, at}, value});
}

Duration StateMetrics::Step() const {
  return gaps_.empty() ? Duration()
                       : std::ranges::max_element(gaps_, {}, [](const auto& entry) { return entry.second; })->first;
}

std::vector<StateSeries> StateMetrics::Take() {
  const Duration bridge = Bridge(Step());
  std::vector<StateSeries> all;
  for (auto& [key, series] : std::exchange(series_, {})) {
    std::ranges::sort(series.stretches, {},
                      [](const StateSeries::Stretch& stretch) { return std::pair(stretch.seen, stretch.value); });
    std::vector<StateSeries::Stretch> joined;
    for (const StateSeries::Stretch& stretch : series.stretches) {
      if (!joined.empty() && joined.back().value == stretch.value &&
          stretch.seen.from - joined.back().seen.to <= bridge) {
        joined.back().seen.Include(stretch.seen.to);
      } else {
        joined.push_back(stretch);
      }
    }
    series.stretches = std::move(joined);
    if (!series.stretches.empty()) {
      all.push_back(std::move(series));
    }
  }
  return all;
}

}  // namespace unidle
