#include "formats/kubernetes/object_reader.h"

#include <algorithm>

#include "base/text.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/resources.h"

namespace unidle::kubernetes {
namespace {

Parsed<Amounts> ReadAmounts(Json object) {
  Amounts amounts;
  for (const auto& [name, value] : object.Members()) {
    const auto amount = ParseQuantity(value.Text());
    if (!amount) {
      return Unreadable("a resource's quantity is not a number", value.Text());
    }
    amounts[MetricKey(name)] = *amount;
  }
  return amounts;
}

Tags ReadTags(Json metadata) {
  Tags tags;
  for (const std::string_view section : {"annotations", "labels"}) {
    for (const auto& [name, value] : metadata[section].Members()) {
      tags[MetricKey(name)] = value.Text();
    }
  }
  return tags;
}

Parsed<void> ReadNode(Json object, Records& records) {
  const Json status = object["status"];
  const Amounts capacity = UNIDLE_TRY(ReadAmounts(status["capacity"]));
  const Amounts allocatable =
      status["allocatable"].present() ? UNIDLE_TRY(ReadAmounts(status["allocatable"])) : capacity;
  Node node = MakeNode(object["metadata"]["name"].String(), capacity, allocatable, ReadTags(object["metadata"]),
                       *records.names);
  const Json ready = kube::ConditionOf(object, "Ready");
  node.now.down = object["spec"]["unschedulable"].IsTrue() || (ready.present() && !ready["status"].IsTrue());
  node.lifetime.from = kube::ReadTime(object["metadata"]["creationTimestamp"]).value_or(kDistantPast);
  for (const Json address : status["addresses"].Items()) {
    node.aliases.push_back(address["address"].Text());
  }
  records.nodes.push_back(std::move(node));
  return {};
}

// A limit with no request is also the request.
Parsed<Amounts> ContainerRequests(Json container) {
  Amounts requests = UNIDLE_TRY(ReadAmounts(container["resources"]["requests"]));
  requests.merge(UNIDLE_TRY(ReadAmounts(container["resources"]["limits"])));
  return requests;
}

void AddTo(Amounts& total, const Amounts& more) {
  for (const auto& [resource, amount] : more) {
    total[resource] += amount;
  }
}

void RaiseTo(Amounts& peak, const Amounts& other) {
  for (const auto& [resource, amount] : other) {
    peak[resource] = std::max(peak[resource], amount);
  }
}

// The larger of the containers with all sidecars, and each init container with the sidecars started before it.
Parsed<Amounts> PodRequests(Json spec) {
  Amounts running;
  Amounts peak;
  for (const Json container : spec["initContainers"].Items()) {
    Amounts during = UNIDLE_TRY(ContainerRequests(container));
    AddTo(during, running);
    RaiseTo(peak, during);
    if (container["restartPolicy"].String() == "Always") {
      running = during;
    }
  }
  for (const Json container : spec["containers"].Items()) {
    AddTo(running, UNIDLE_TRY(ContainerRequests(container)));
  }
  RaiseTo(peak, running);
  // A pod can state CPUs and memory for all its containers together.
  const Amounts own = UNIDLE_TRY(ReadAmounts(spec["resources"]["requests"]));
  for (const auto& [resource, amount] : own) {
    peak[resource] = amount;
  }
  AddTo(peak, UNIDLE_TRY(ReadAmounts(spec["overhead"])));
  return peak;
}

std::string WantedModel(Json spec) {
  const Words keys = {"nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"};
  for (const std::string_view key : keys) {
    if (spec["nodeSelector"][key].present()) {
      return spec["nodeSelector"][key].Text();
    }
  }
  const Json terms =
      spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
  std::vector<std::string> models;
  for (const Json term : terms.Items()) {
    for (const Json rule : term["matchExpressions"].Items()) {
      if (IsOneOf(rule["key"].String(), keys) && rule["operator"].String() == "In") {
        models.push_back(rule["values"].Text());
      }
    }
  }
  return Join(models, ",");
}

Outcome PodOutcome(Json pod, bool bound) {
  const Json status = pod["status"];
  if (status["phase"].String() == "Succeeded") {
    return Outcome::kCompleted;
  }
  if (status["phase"].String() != "Failed") {
    return bound ? Outcome::kRunning : Outcome::kPending;
  }
  if (kube::ConditionOf(pod, "DisruptionTarget")["status"].IsTrue()) {
    return Outcome::kInterrupted;
  }
  const Outcome by_reason = OutcomeOf(status["reason"].String());
  return by_reason == Outcome::kInterrupted || by_reason == Outcome::kTimeout ? by_reason : Outcome::kFailed;
}

void ReadTimes(Json pod, Run& run) {
  run.submit = kube::ReadTime(pod["metadata"]["creationTimestamp"]);
  run.undated = !run.submit;
  if (!pod["spec"]["schedulingGates"].At(0).present()) {
    run.eligible = run.submit.value_or(Time());
  }
  if (run.nodes != Name::kNone) {
    const Json scheduled = kube::ConditionOf(pod, "PodScheduled");
    run.start = scheduled["status"].IsTrue() ? kube::ReadTime(scheduled["lastTransitionTime"]) : Maybe<Time>();
    if (!run.start) {
      run.start = kube::ReadTime(pod["status"]["startTime"]).value_or(run.submit.value_or(Time()));
    }
  }
  if (run.outcome != Outcome::kRunning && run.outcome != Outcome::kPending) {
    run.end = run.start.value_or(run.submit.value_or(Time()));
    for (const Json container : pod["status"]["containerStatuses"].Items()) {
      run.end = std::max(run.end, kube::ReadTime(container["state"]["terminated"]["finishedAt"]));
    }
  }
  // Readiness that came back after a restart says nothing about the first start.
  const Json ready = kube::ConditionOf(pod, "Ready");
  if (run.gpus > 0 && ready["status"].IsTrue() &&
      pod["status"]["containerStatuses"].At(0)["restartCount"].Number().value_or(0) == 0) {
    run.Detail().ready = kube::ReadTime(ready["lastTransitionTime"]);
  }
}

Parsed<void> ReadPod(Json pod, Records& records) {
  const Json metadata = pod["metadata"];
  const Json spec = pod["spec"];
  Amounts requests = UNIDLE_TRY(PodRequests(spec));
  const PodFacts facts{.space = metadata["namespace"].present() ? metadata["namespace"].Text() : "default",
                       .name = metadata["name"].Text(),
                       .node = spec["nodeName"].Text(),
                       .owner_kind = metadata["ownerReferences"].At(0)["kind"].Text(),
                       .requests = std::move(requests),
                       .tags = ReadTags(metadata)};
  Run run = MakeRun(facts, *records.names);
  run.origin = Origin::kPodList;
  run.outcome = PodOutcome(pod, !facts.node.empty());
  if (run.wanted_model == Name::kNone) {
    run.wanted_model = records.Intern(WantedModel(spec));
  }
  if (Lower(kube::ConditionOf(pod, "PodScheduled")["message"].String()).contains("quota")) {
    run.wait_reason = WaitReason::kQuota;
  }
  ReadTimes(pod, run);
  if (spec["resourceClaims"].At(0).present() && run.gpus == 0) {
    run.counted_in = GpuCount::kUnknown;
    records.notes.Warn("resource_claims",
                       "some pods take devices through resource claims, which a pod list does not count", run.id);
  }
  // dcgm-exporter can report its own pod's name as the host.
  if (facts.name.contains("dcgm")) {
    records.node_aliases.emplace_back(run.nodes, facts.name);
  }
  records.runs.push_back(std::move(run));
  return {};
}

}  // namespace

std::optional<Parsed<void>> TryObject(Json object, Records& records) {
  const std::string_view kind = object["kind"].String();
  // The items of the API server's own lists have no kind.
  const bool pod = kind == "Pod" || (kind.empty() && object["spec"]["containers"].is_array());
  const bool node =
      kind == "Node" || (kind.empty() && object["metadata"].is_object() && object["status"]["capacity"].is_object());
  if (!pod && !node && !object["apiVersion"].present() &&
      !(object["metadata"].is_object() && object["spec"].is_object())) {
    return std::nullopt;
  }
  if (kind == "Status") {
    return Unreadable("Kubernetes answered with an error", object["message"].String());
  }
  const bool list = kind.ends_with("List");
  if (!pod && !node && !list) {
    return Parsed<void>();
  }
  if (!list || kind == "PodList" || !object["items"].At(0).present()) {
    if (records.sources.back().format.empty()) {
      records.SetFormat("Kubernetes objects");
    }
    records.scheduler = Scheduler::kKubernetes;
  }
  if (list) {
    for (const Json item : object["items"].Items()) {
      UNIDLE_TRY(TryObject(item, records).value_or(Parsed<void>()));
    }
    // One pod on its own says nothing of the others. An empty List is what kubectl prints for no pods.
    records.has_queue_listing |= kind == "PodList" || records.sources.back().format != "Kubernetes nodes";
    return Parsed<void>();
  }
  if (object["metadata"]["name"].String().empty()) {
    return Unreadable("the object has no name");
  }
  if (pod || records.sources.back().format != "Kubernetes pods") {
    records.SetFormat(pod ? "Kubernetes pods" : "Kubernetes nodes");
  }
  return pod ? ReadPod(object, records) : ReadNode(object, records);
}

}  // namespace unidle::kubernetes
