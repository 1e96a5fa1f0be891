#include <array>
#include <map>

#include "base/escape.h"
#include "base/text.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/api/readers.h"

namespace unidle::kube {
namespace {

Object ReadNamespace(Json object) { return Namespace{ReadMeta(object)}; }
Object ReadPriorityClass(Json object) { return PriorityClass{ReadMeta(object), IntegerOf(object["value"])}; }

// The server allows no eviction while the status is older than the spec.
Object ReadBudget(Json object) {
  const Json status = object["status"];
  const bool current = status["observedGeneration"].Number() >= object["metadata"]["generation"].Number();
  Budget budget{ReadMeta(object), ReadSelector(object["spec"]["selector"]),
                current ? IntegerOf(status["disruptionsAllowed"]) : 0};
  for (const auto& [pod, time] : status["disruptedPods"].Members()) {
    budget.disrupted.emplace_back(pod);
  }
  return budget;
}

// Of a list such as "1,3-5".
int CountIndexes(std::string_view list) {
  std::int64_t count = 0;
  for (const std::string_view range : list.empty() ? std::vector<std::string_view>() : Split(list, ',')) {
    const std::int64_t first = ParseInteger(Cut(range, '-').first).value_or(0);
    count += ParseInteger(Cut(range, '-').second).value_or(first) - first + 1;
  }
  return static_cast<int>(std::clamp<std::int64_t>(count, 0, INT32_MAX / 2));
}

// The first rule that an eviction could meet decides.
std::optional<int> FailuresLeft(Json job) {
  const Json spec = job["spec"];
  for (const Json rule : spec["podFailurePolicy"]["rules"].Items()) {
    const std::vector<Json> conditions = rule["onPodConditions"].Items();
    const std::string_view action = rule["action"].String();
    if (std::ranges::any_of(conditions,
                            [](Json condition) { return condition["type"].String() == "DisruptionTarget"; }) &&
        action == "Ignore") {
      return std::nullopt;
    }
    if (action.starts_with("Fail")) {
      return 0;
    }
  }
  const int limit = IntegerOf(spec["backoffLimitPerIndex"], IntegerOf(spec["backoffLimit"]));
  return std::max(0, limit - IntegerOf(job["status"]["failed"]));
}

Group ReadGroup(Json object, const std::string& kind) {
  Group group{ReadMeta(object), kind};
  group.was_edited = IntegerOf(object["metadata"]["generation"]) > 1;
  if (const Json size = object["spec"]["minMember"]; size.present()) {
    group.size = IntegerOf(size, -1);
  }
  return group;
}

Object ReadJob(Json object) {
  const Json spec = object["spec"];
  Group job = ReadGroup(object, "Job");
  job.size = std::min(IntegerOf(spec["parallelism"], 1), IntegerOf(spec["completions"], INT32_MAX));
  job.indexed = spec["completionMode"].String() == "Indexed";
  job.done = std::min(IntegerOf(object["status"]["succeeded"]), INT32_MAX / 2) +
             CountIndexes(object["status"]["failedIndexes"].String());
  job.failures_left = FailuresLeft(object);
  return job;
}

Object ReadCoscheduling(Json object) { return ReadGroup(object, "Coscheduling"); }

Object ReadPodGroup(Json object) {
  const Json spec = object["spec"];
  Group group = ReadGroup(object, "PodGroup");
  group.fields = {
      {"kai.scheduler/preemptibility", spec["preemptibility"].Text()},
      {"kai.scheduler/queue", spec["queue"].Text()},
      {"kai.scheduler/topology-preferred-placement", spec["topologyConstraint"]["preferredTopologyLevel"].Text()},
      {"kai.scheduler/topology-required-placement", spec["topologyConstraint"]["requiredTopologyLevel"].Text()},
      {"priorityClassName", spec["priorityClassName"].Text()}};
  group.unsupported = spec["subGroups"].At(0).present() ? "a PodGroup with subGroups" : "";
  return group;
}

// An MPI launcher may be made only once its workers run.
Object ReadTrainingJob(Json object) {
  const Json spec = object["spec"];
  Group job = ReadGroup(object, object["kind"].Text());
  for (const Json least :
       {spec["elasticPolicy"]["minReplicas"], spec["runPolicy"]["schedulingPolicy"]["minAvailable"]}) {
    job.size = least.present() ? IntegerOf(least, -1) : job.size;
  }
  std::map<std::string, std::int64_t> replicas;
  for (const auto& [field, roles] : spec.Members()) {
    for (const auto& [name, role] : field.ends_with("ReplicaSpecs") && !job.size ? roles.Members() : Json().Members()) {
      if (name != "Launcher") {
        replicas[role["template"]["spec"]["schedulerName"].Text()] += IntegerOf(role["replicas"], 1);
      }
    }
  }
  job.by_scheduler.assign(replicas.begin(), replicas.end());
  return job;
}

Object ReadQueue(Json object) {
  const Json resources = object["spec"]["resources"];
  Queue queue{ReadMeta(object), object["spec"]["parentQueue"].Text()};
  const auto number = [&](const char* resource, const char* field, double otherwise) {
    const Json value = resources[resource][field];
    const double read = value.present() ? value.Number().value_or(-2) : otherwise;
    if ((read < 0 && read != -1) || read > 1e12) {
      queue.fault = std::string(resource) + "." + field + " is " + Quoted(value.Source()) + "; write an amount, or -1";
    }
    return read;
  };
  queue.quota = number("gpu", "quota", 0);
  queue.limit = number("gpu", "limit", 0);
  queue.weight = number("gpu", "overQuotaWeight", 0);
  queue.millicpus = number("cpu", "limit", -1);
  queue.megabytes = number("memory", "limit", -1);
  return queue;
}

constexpr auto kCollections = std::to_array<Collection>({
    {"/api/v1/nodes", false, ReadNode},
    {"/api/v1/namespaces", false, ReadNamespace},
    {"/api/v1/persistentvolumeclaims", false, ReadVolumeClaim},
    {"/api/v1/persistentvolumes", false, ReadVolume},
    {"/apis/storage.k8s.io/v1/storageclasses", false, ReadStorageClass},
    {"/apis/storage.k8s.io/v1/csinodes", false, ReadVolumeLimits},
    {"/apis/policy/v1/poddisruptionbudgets", false, ReadBudget},
    {"/apis/scheduling.k8s.io/v1/priorityclasses", false, ReadPriorityClass},
    {"/apis/batch/v1/jobs", false, ReadJob},
    {"/apis/resource.k8s.io/v1/resourceclaims", true, ReadDeviceClaim},
    {"/apis/resource.k8s.io/v1/resourceslices", true, ReadDeviceSlice},
    {"/apis/resource.k8s.io/v1/deviceclasses", true, ReadDeviceClass},
    {"/apis/scheduling.run.ai/v2alpha2/podgroups", true, ReadPodGroup},
    {"/apis/scheduling.run.ai/v2/queues", true, ReadQueue},
    {"/apis/scheduling.x-k8s.io/v1alpha1/podgroups", true, ReadCoscheduling},
    {"/apis/kubeflow.org/v1/pytorchjobs", true, ReadTrainingJob},
    {"/apis/kubeflow.org/v1/tfjobs", true, ReadTrainingJob},
    {"/apis/kubeflow.org/v1/jaxjobs", true, ReadTrainingJob},
    {"/apis/kubeflow.org/v1/mpijobs", true, ReadTrainingJob},
    {"/apis/kubeflow.org/v2beta1/mpijobs", true, ReadTrainingJob},
});

}  // namespace

Object ReadNode(Json object) {
  Node node{ReadMeta(object), ReadAmounts(object["status"]["allocatable"]), ReadTaints(object["spec"]["taints"])};
  const auto imply = [&](std::string_view key) {
    Taint taint{std::string(key), "", "NoSchedule"};
    if (std::ranges::count(node.taints, taint) == 0) {
      node.taints.insert(node.taints.begin(), std::move(taint));
    }
  };
  if (const Json ready = ConditionOf(object, "Ready"); ready.present() && !ready["status"].IsTrue()) {
    imply(ready["status"].String() == "False" ? kNotReadyTaint : kUnreachableTaint);
  }
  if (object["spec"]["unschedulable"].IsTrue()) {
    imply(kCordonTaint);
  }
  node.closed_until = ReadTime(object["metadata"]["annotations"][kClosedUntil]);
  return node;
}

Object ReadQueueMap(Json object) { return QueueMap{ReadMeta(object), ReadLabels(object["data"])}; }

std::span<const Collection> Collections() { return kCollections; }

}  // namespace unidle::kube
