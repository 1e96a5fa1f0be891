#include "formats/kubernetes/state_metrics.h"

#include <algorithm>

#include "base/text.h"
#include "formats/kubernetes/resources.h"
#include "formats/records.h"

namespace unidle {
namespace {

using Series = StateMetrics::Series;
using Group = std::vector<const Series*>;

std::string Label(const Series& series, const std::string& name) {
  const auto found = series.labels.find(name);
  return found == series.labels.end() ? "" : found->second;
}

void Extend(Span& span, Span other) {
  span.from = std::min(span.from, other.from);
  span.to = std::max(span.to, other.to);
}

void ReadTags(const Series& series, kubernetes::Tags& tags) {
  for (const auto& [name, value] : series.labels) {
    if (name.starts_with("label_") || name.starts_with("annotation_")) {
      tags[std::string(Cut(name, '_').second)] = value;
    }
  }
}

// What one pod's series add up to.
struct Pod {
  kubernetes::PodFacts facts;
  std::map<std::pair<std::string, std::string>, double> requests;  // By container and resource.
  std::map<std::pair<std::string, std::string>, double> limits;
  kubernetes::Amounts init_peak;
  std::map<std::string, Time> moments;  // By metric.
  Span seen = kNever;
  Time bound = kDistantFuture;
  Time finished = kDistantFuture;
  Outcome outcome = Outcome::kUnknown;

  void Read(const Series& series) {
    const std::string_view metric = series.metric;
    Extend(seen, series.seen);
    if (const std::string node = Label(series, "node"); !node.empty()) {
      facts.node = node;
      bound = std::min(bound, series.seen.from);
    }
    const std::pair key(Label(series, "container"), Label(series, "resource"));
    if (metric.starts_with("kube_pod_init_container")) {
      init_peak[key.second] = std::max(init_peak[key.second], series.highest);
    } else if (metric.starts_with("kube_pod_container")) {
      (metric.ends_with("limits") ? limits : requests)[key] = series.highest;
    } else if (metric == "kube_pod_status_phase") {
      const Outcome phase = OutcomeOf(Label(series, "phase"));
      if (series.highest > 0 && (phase == Outcome::kCompleted || phase == Outcome::kFailed)) {
        finished = series.nonzero.from;
        outcome = phase;
      }
    } else if (metric == "kube_pod_info") {
      facts.owner_kind = Label(series, "created_by_kind");
    } else if (const auto time = TimeOf(series.highest); time && series.highest > 1) {
      moments[series.metric] = *time;
    }
    ReadTags(series, facts.tags);
  }

  [[nodiscard]] Maybe<Time> Moment(const std::string& metric) const {
    const auto found = moments.find("kube_pod_" + metric);
    return found == moments.end() ? Maybe<Time>() : found->second;
  }
};

class Rebuilder {
 public:
  Rebuilder(Records& records, Span seen, Duration step) : records_(records), seen_(seen), step_(step) {}

  void AddPod(const Group& group) {
    Pod pod{.facts = {.space = Label(*group[0], "namespace"), .name = Label(*group[0], "pod")}};
    for (const Series* series : group) {
      pod.Read(*series);
    }
    pod.requests.merge(pod.limits);
    for (const auto& [key, amount] : pod.requests) {
      pod.facts.requests[key.second] += amount;
    }
    for (const auto& [resource, amount] : pod.init_peak) {
      pod.facts.requests[resource] = std::max(pod.facts.requests[resource], amount);
    }
    if (pod.facts.name.contains("dcgm")) {
      records_.node_aliases.emplace_back(records_.Intern(pod.facts.node), pod.facts.name);
    }

    Run run = kubernetes::MakeRun(pod.facts, *records_.names);
    run.origin = IsHistory() ? Origin::kPodMetrics : Origin::kPodList;
    run.submit = pod.Moment("created");
    run.eligible = run.submit.value_or(pod.seen.from);
    if (!pod.facts.node.empty()) {
      run.start = pod.Moment("status_scheduled_time").value_or(pod.Moment("start_time").value_or(pod.bound));
    }
    if (run.gpus > 0 && pod.Moment("status_ready_time")) {
      run.Detail().ready = pod.Moment("status_ready_time");
    }
    run.outcome = pod.outcome;
    if (run.outcome == Outcome::kUnknown && pod.seen.to + 2 * step_ >= seen_.to && !pod.Moment("completion_time")) {
      run.outcome = run.start ? Outcome::kRunning : Outcome::kPending;
    }
    // A deleted pod leaves no end on record; it was gone by the scrape after its last.
    const Time end = pod.Moment("completion_time").value_or(std::min(pod.finished, pod.seen.to + step_));
    run.end = std::max(end, run.start.value_or(*run.eligible));
    records_.runs.push_back(std::move(run));
  }

  void AddNode(const Group& group) {
    kubernetes::Amounts capacity;
    kubernetes::Amounts allocatable;
    kubernetes::Tags tags;
    Span seen = kNever;
    const Name name = records_.Intern(Label(*group[0], "node"));
    bool down = false;
    for (const Series* series : group) {
      ReadTags(*series, tags);
      records_.has_node_events |= series->marks_outage;
      for (const Span raised : series->raised) {
        records_.outages.push_back({.node = name, .span = {raised.from, raised.to + step_}});
        if (series->metric == "kube_node_status_condition" && IsHistory()) {
          records_.failures.push_back({name, raised.from});
        }
        down |= raised.to == seen_.to;
      }
      if (series->labels.contains("resource")) {
        double& amount = (series->metric.ends_with("capacity") ? capacity : allocatable)[Label(*series, "resource")];
        amount = std::max(amount, series->highest);
        Extend(seen, series->seen);
      }
    }
    if (capacity.empty() && allocatable.empty()) {
      return;
    }
    Node node = kubernetes::MakeNode((*records_.names)[name], capacity.empty() ? allocatable : capacity,
                                     allocatable.empty() ? capacity : allocatable, tags, *records_.names);
    node.now.down = down;
    if (IsHistory()) {
      node.lifetime = {seen.from, seen.to + step_};
    }
    records_.nodes.push_back(std::move(node));
  }

  [[nodiscard]] bool IsHistory() const { return step_ > Duration(); }

 private:
  Records& records_;
  Span seen_;
  Duration step_;
};

}  // namespace

Series* StateMetrics::Find(std::string_view metric, const Labels& labels) {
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
  Series series{.metric = std::string(metric)};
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
      (Label(series, "condition") != "Ready" || Label(series, "status") == "true")) {
    return nullptr;
  }
  series.marks_outage = metric == "kube_node_status_condition" || metric == "kube_node_spec_unschedulable";
  std::string key = series.metric;
  for (const auto& [name, value] : series.labels) {
    key.append("\n").append(name).append("=").append(value);
  }
  return &series_.try_emplace(key, std::move(series)).first->second;
}

void StateMetrics::Add(Series& series, Maybe<Time> time, double value) {
  const Time at = time.value_or(Time());
  const bool follows = series.previous && *series.previous < at;
  if (series.previous && *series.previous != at && time && *series.previous != Time()) {
    step_ = std::min(step_, std::chrono::abs(at - *series.previous));
  }
  series.seen.Include(at);
  seen_.Include(at);
  if (value > 0) {
    series.nonzero.Include(at);
    series.highest = std::max(series.highest, value);
  }
  if (value > 0 && series.marks_outage) {
    if (follows && series.previous_raised && at - *series.previous <= 3 * step_) {
      series.raised.back().to = at;
    } else {
      series.raised.push_back({at, at});
    }
  }
  series.previous = at;
  series.previous_raised = value > 0;
}

void StateMetrics::MoveInto(Records& records) {
  std::map<std::array<std::string, 3>, Group> pods;
  std::map<std::string, Group> nodes;
  bool shows_waits = false;
  bool shows_requests = false;
  for (const auto& [key, series] : series_) {
    if (series.seen == kNever) {
      continue;
    }
    if (series.metric.starts_with("kube_node")) {
      nodes[Label(series, "node")].push_back(&series);
    } else {
      pods[{Label(series, "namespace"), Label(series, "pod"), Label(series, "uid")}].push_back(&series);
      shows_waits |= IsOneOf(series.metric, {"kube_pod_created", "kube_pod_status_phase", "kube_pod_info"});
      shows_requests |= series.labels.contains("resource");
    }
  }
  if (pods.empty() && nodes.empty()) {
    return;
  }
  const Duration step = step_ == Duration::max() ? Duration() : step_;
  Rebuilder rebuilder(records, seen_, step);
  for (const auto& [name, group] : nodes) {
    rebuilder.AddNode(group);
  }
  if (shows_requests) {
    for (const auto& [name, group] : pods) {
      rebuilder.AddPod(group);
    }
    (rebuilder.IsHistory() ? records.has_job_history : records.has_queue_listing) = true;
    records.lacks_waits |= !shows_waits;
  } else if (!pods.empty()) {
    records.notes.Warn("requests_missing",
                       "the pod metrics lack kube_pod_container_resource_requests, so they do not say who held GPUs");
  }
  // Pods created before the metrics begin are only the survivors of that time.
  if (rebuilder.IsHistory()) {
    records.queried = records.queried.Within({seen_.from, seen_.to + step});
  }
  records.scheduler = Scheduler::kKubernetes;
  series_.clear();
}

}  // namespace unidle
