#include "formats/kubernetes/state_history.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/kubernetes/resources.h"

namespace unidle::kubernetes {
namespace {

using Group = std::vector<const StateSeries*>;
using Stretch = StateSeries::Stretch;

void ReadTags(const StateSeries& series, Tags& tags) {
  for (const auto& [name, value] : series.labels) {
    if (name.starts_with("label_") || name.starts_with("annotation_")) {
      tags[std::string(Cut(name, '_').second)] = value;
    }
  }
}

// The times at which any of the series was seen, in order.
std::vector<Span> Presence(const Group& group, Duration bridge) {
  std::vector<Span> spans;
  for (const StateSeries* series : group) {
    for (const Stretch& stretch : series->stretches) {
      spans.push_back(stretch.seen);
    }
  }
  std::ranges::sort(spans);
  std::vector<Span> joined;
  for (const Span span : spans) {
    if (!joined.empty() && span.from - joined.back().to <= bridge) {
      joined.back().Include(span.to);
    } else {
      joined.push_back(span);
    }
  }
  return joined;
}

double ValueAt(const StateSeries& series, Time time) {
  const auto after =
      std::ranges::upper_bound(series.stretches, time, {}, [](const Stretch& stretch) { return stretch.seen.from; });
  return (after == series.stretches.begin() ? after : std::prev(after))->value;
}

// What the series of one pod add up to.
struct Pod {
  PodFacts facts;
  std::map<std::pair<std::string, std::string>, double> requests;  // By container and resource.
  std::map<std::pair<std::string, std::string>, double> limits;
  Amounts init_peak;
  std::map<std::string, Time> moments;  // By metric.
  Time bound = kDistantFuture;
  Time finished = kDistantFuture;
  Outcome outcome = Outcome::kUnknown;

  void Read(const StateSeries& series, const Stretch& stretch) {
    const std::string_view metric = series.metric;
    if (const std::string node = series.Label("node"); !node.empty()) {
      facts.node = node;
      bound = std::min(bound, stretch.seen.from);
    }
    const std::pair key(series.Label("container"), series.Label("resource"));
    if (metric.starts_with("kube_pod_init_container")) {
      init_peak[key.second] = std::max(init_peak[key.second], stretch.value);
    } else if (metric.starts_with("kube_pod_container")) {
      (metric.ends_with("limits") ? limits : requests)[key] = stretch.value;
    } else if (metric == "kube_pod_status_phase") {
      const Outcome phase = OutcomeOf(series.Label("phase"));
      if (stretch.value > 0 && (phase == Outcome::kCompleted || phase == Outcome::kFailed)) {
        finished = std::min(finished, stretch.seen.from);
        outcome = phase;
      }
    } else if (metric == "kube_pod_info") {
      facts.owner_kind = series.Label("created_by_kind");
    } else if (const auto time = TimeOf(stretch.value); time && stretch.value > 1) {
      moments.try_emplace(series.metric, *time);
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
  Rebuilder(Records& records, const Group& all, Duration step)
      : records_(records), step_(step), bridge_(StateMetrics::Bridge(step)), scraped_(Presence(all, bridge_)) {}

  [[nodiscard]] bool IsHistory() const { return step_ > Duration(); }
  [[nodiscard]] Span Period() const { return {scraped_.front().from, scraped_.back().to + step_}; }

  void AddNode(const Group& group) {
    const std::string name = group[0]->Label("node");
    std::array<Amounts, 2> amounts;  // Capacity, then allocatable.
    std::array<const StateSeries*, 2> devices{};
    Group sizes;
    Tags tags;
    bool down = false;
    for (const StateSeries* series : group) {
      ReadTags(*series, tags);
      if (series->labels.contains("resource")) {
        const std::size_t which = series->metric.ends_with("capacity") ? 0 : 1;
        amounts[which][series->Label("resource")] = series->Highest();
        if (series->Label("resource") == "nvidia_com_gpu") {
          devices[which] = series;
        }
        sizes.push_back(series);
      } else if (IsOneOf(series->metric, {"kube_node_status_condition", "kube_node_spec_unschedulable"})) {
        down |= AddOutages(*series, records_.Intern(name));
      }
    }
    if (sizes.empty()) {
      return;
    }
    Node node =
        MakeNode(name, amounts[amounts[0].empty() ? 1 : 0], amounts[amounts[1].empty() ? 0 : 1], tags, *records_.names);
    node.now.down = down;
    if (IsHistory()) {
      SetLifetime(Lives(sizes), node);
    }
    if (IsHistory() && devices[0] != nullptr && devices[1] != nullptr) {
      AddBrokenGpus(*devices[0], *devices[1], node);
    }
    if (devices[0] != nullptr && node.device_share < kGpu) {
      shared_devices_[name] = devices[0];
    }
    records_.nodes.push_back(std::move(node));
  }

  // Without a uid label, the pods that used one name in turn are told apart by the gaps between them.
  void AddPods(const Group& group) {
    for (const Span life : Lives(group)) {
      Pod pod{.facts = {.space = group[0]->Label("namespace"), .name = group[0]->Label("pod")}};
      for (const StateSeries* series : group) {
        for (const Stretch& stretch : series->stretches) {
          if (life.from <= stretch.seen.from && stretch.seen.from <= life.to) {
            pod.Read(*series, stretch);
          }
        }
      }
      AddPod(pod, life);
    }
  }

 private:
  // Something is absent only while other things were seen; a gap in all the series is the exporter's own.
  [[nodiscard]] std::vector<Span> Lives(const Group& group) const {
    std::vector<Span> lives;
    for (const Span span : Presence(group, bridge_)) {
      const auto was_scraped = [&](Span gap) {
        return std::ranges::any_of(scraped_, [&](Span scraped) { return scraped.Within(gap).length() > bridge_; });
      };
      if (lives.empty() || was_scraped({lives.back().to, span.from})) {
        lives.push_back(span);
      } else {
        lives.back().to = span.to;
      }
    }
    return lives;
  }

  // Returns whether the node is down at the end.
  bool AddOutages(const StateSeries& series, Name node) {
    records_.has_node_events = true;
    for (const Stretch& stretch : series.stretches) {
      if (stretch.value <= 0) {
        continue;
      }
      records_.outages.push_back({.node = node, .span = {stretch.seen.from, stretch.seen.to + step_}});
      if (series.metric == "kube_node_status_condition" && IsHistory()) {
        records_.failures.push_back({node, stretch.seen.from});
      }
    }
    return series.stretches.back().value > 0 && series.stretches.back().seen.to == scraped_.back().to;
  }

  void SetLifetime(const std::vector<Span>& lives, Node& node) {
    node.lifetime = {lives.front().from, lives.back().to + step_};
    node.cloud = true;
    for (std::size_t i = 1; i < lives.size(); ++i) {
      records_.outages.push_back(
          {.node = node.name, .span = {lives[i - 1].to + step_, lives[i].from}, .powered_off = true});
    }
  }

  void AddBrokenGpus(const StateSeries& capacity, const StateSeries& allocatable, const Node& node) {
    for (const Stretch& stretch : allocatable.stretches) {
      const double advertised = ValueAt(capacity, stretch.seen.from);
      const double broken = advertised > 0 ? std::clamp(1 - stretch.value / advertised, 0.0, 1.0) : 0;
      const GpuUnits gpus = ToUnits(broken * ToGpus(node.gpus));
      if (gpus > 0) {
        records_.outages.push_back(
            {.node = node.name, .span = {stretch.seen.from, stretch.seen.to + step_}, .gpus = gpus});
      }
    }
  }

  void AddPod(Pod& pod, Span life) {
    pod.requests.merge(pod.limits);
    for (const auto& [key, amount] : pod.requests) {
      pod.facts.requests[key.second] += amount;
    }
    for (const auto& [resource, amount] : pod.init_peak) {
      pod.facts.requests[resource] = std::max(pod.facts.requests[resource], amount);
    }
    // The node is described at its most sliced. A pod from before that had larger devices.
    if (const auto devices = shared_devices_.find(pod.facts.node);
        devices != shared_devices_.end() && ValueAt(*devices->second, pod.bound) > 0) {
      pod.facts.requests["nvidia_com_gpu"] *= devices->second->Highest() / ValueAt(*devices->second, pod.bound);
    }
    if (pod.facts.name.contains("dcgm")) {
      records_.node_aliases.emplace_back(records_.Intern(pod.facts.node), pod.facts.name);
    }

    Run run = MakeRun(pod.facts, *records_.names);
    run.origin = IsHistory() ? Origin::kPodMetrics : Origin::kPodList;
    run.submit = pod.Moment("created");
    run.eligible = run.submit.value_or(life.from);
    if (!pod.facts.node.empty()) {
      run.start = pod.Moment("status_scheduled_time").value_or(pod.Moment("start_time").value_or(pod.bound));
    }
    if (run.gpus > 0 && pod.Moment("status_ready_time")) {
      run.Detail().ready = pod.Moment("status_ready_time");
    }
    run.outcome = pod.outcome;
    if (run.outcome == Outcome::kUnknown && life.to + 2 * step_ >= scraped_.back().to &&
        !pod.Moment("completion_time")) {
      run.outcome = run.start ? Outcome::kRunning : Outcome::kPending;
    }
    // A deleted pod leaves no end on record; it was gone by the scrape after its last.
    const Time end = pod.Moment("completion_time").value_or(std::min(pod.finished, life.to + step_));
    run.end = std::max(end, run.start.value_or(*run.eligible));
    records_.runs.push_back(std::move(run));
  }

  Records& records_;
  Duration step_;
  Duration bridge_;
  std::vector<Span> scraped_;
  std::map<std::string, const StateSeries*> shared_devices_;  // By node.
};

}  // namespace

void RebuildFromStateMetrics(Records& records) {
  const Duration step = records.state_metrics.Step();
  const std::vector<StateSeries> series = records.state_metrics.Take();
  if (series.empty()) {
    return;
  }
  Group all;
  std::map<std::array<std::string, 3>, Group> pods;
  std::map<std::string, Group> nodes;
  bool shows_waits = false;
  bool shows_requests = false;
  for (const StateSeries& one : series) {
    all.push_back(&one);
    if (one.metric.starts_with("kube_node")) {
      nodes[one.Label("node")].push_back(&one);
    } else {
      pods[{one.Label("namespace"), one.Label("pod"), one.Label("uid")}].push_back(&one);
      shows_waits |= IsOneOf(one.metric, {"kube_pod_created", "kube_pod_status_phase", "kube_pod_info"});
      shows_requests |= one.labels.contains("resource");
    }
  }
  Rebuilder rebuilder(records, all, step);
  for (const auto& [name, group] : nodes) {
    rebuilder.AddNode(group);
  }
  if (shows_requests) {
    for (const auto& [name, group] : pods) {
      rebuilder.AddPods(group);
    }
    (rebuilder.IsHistory() ? records.has_job_history : records.has_queue_listing) = true;
    records.lacks_waits |= !shows_waits;
  } else if (!pods.empty()) {
    records.notes.Warn("requests_missing",
                       "the pod metrics lack kube_pod_container_resource_requests, so they do not say who held GPUs");
  }
  // Pods created before the metrics begin are only the survivors of that time.
  if (rebuilder.IsHistory()) {
    records.queried = records.queried.Within(rebuilder.Period());
  }
  records.scheduler = Scheduler::kKubernetes;
}

}  // namespace unidle::kubernetes
