#include "controller/reclaim/kube_pods.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/crc.h"
#include "base/escape.h"
#include "base/text.h"
#include "controller/reclaim/kube_owners.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/object_reader.h"

namespace unidle::reclaim {
namespace {

using Labels = std::map<std::string, std::string, std::less<>>;

struct Member {
  Part part;
  std::string node;
  kube::Owner owner;
  std::vector<std::string> ties;  // Pods that share one work together.
  std::optional<double> gpus;
  Time since;
  Maybe<Time> limit;
  std::optional<Duration> snooze;
  std::string obstacle;
  bool is_leaving = false;
};

Labels LabelsOf(Json object) {
  Labels labels;
  for (const auto& [key, value] : object.Members()) {
    labels.emplace(key, value.String());
  }
  return labels;
}

std::vector<std::string> TiesOf(Json metadata) {
  std::vector<std::string> ties = {metadata["uid"].Text()};
  for (const std::string_view key :
       {"unidle/gang", "pod-group-name", "scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name",
        "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name", "kueue.x-k8s.io/pod-group-name",
        "jobset.sigs.k8s.io/jobset-name", "leaderworkerset.sigs.k8s.io/name", "training.kubeflow.org/job-name",
        "ray.io/cluster", "spark-app-selector", "dask.org/cluster-name", "gang.scheduling.koordinator.sh/name",
        "skypilot-cluster-name", "skypilot-cluster"}) {
    for (const std::string_view section : {"labels", "annotations"}) {
      if (const std::string_view name = metadata[section][key].String(); !name.empty()) {
        ties.push_back(fmt::format("{}/{}", metadata["namespace"].String(), name));
      }
    }
  }
  // Outside a gang, YuniKorn can give one id to all the pods of a namespace.
  if (metadata["annotations"]["yunikorn.apache.org/task-group-name"].present()) {
    for (const Json id : {metadata["labels"]["applicationId"], metadata["labels"]["yunikorn.apache.org/app-id"],
                          metadata["annotations"]["yunikorn.apache.org/app-id"]}) {
      if (!id.String().empty()) {
        ties.push_back(fmt::format("{}/{}", metadata["namespace"].String(), id.String()));
      }
    }
  }
  // This ties a launcher or a driver to the pods that it made.
  for (const Json owner : metadata["ownerReferences"].Items()) {
    if (owner["controller"].IsTrue() || owner["kind"].String() == "Pod") {
      ties.push_back(owner["uid"].Text());
    }
  }
  return ties;
}

// No fewer than it holds, since too few would let one quiet GPU speak for all.
int DevicesOf(Json pod) {
  std::int64_t count = 0;
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const Json container : pod["spec"][list].Items()) {
      for (const auto& [name, amount] : container["resources"]["limits"].Members()) {
        const bool is_device =
            IsOneOf(name, {"nvidia.com/gpu", "nvidia.com/gpu.shared"}) || name.starts_with("nvidia.com/mig-");
        count += is_device ? std::min<std::int64_t>(kube::WholeOf(amount), 1024) : 0;
      }
    }
  }
  return std::max(
      {1, static_cast<int>(count), kube::IntegerOf(pod["metadata"]["annotations"]["gpu-fraction-num-devices"])});
}

std::optional<double> GpusOf(const Run& run, const KubeNode& node) {
  switch (run.counted_in) {
    case GpuCount::kCards:
      return ToGpus(run.gpus);
    case GpuCount::kDevices:
      return ToGpus(run.gpus) * node.device_share;
    case GpuCount::kMigInstances:
      return ToGpus(run.gpus) * node.instance_share;
    default:
      return std::nullopt;
  }
}

std::string ObstacleOf(Json pod, const Run& run) {
  const std::string_view name = pod["metadata"]["name"].String();
  if (pod["status"]["phase"].String() != "Running") {
    return fmt::format("{} is not running yet", name);
  }
  if (pod["spec"]["resourceClaims"].At(0).present()) {
    return fmt::format("{} takes devices through resource claims, which are not counted", name);
  }
  if (std::ranges::any_of(pod["spec"]["containers"].Items(),
                          [](Json each) { return each["resources"]["limits"]["amd.com/gpu"].present(); })) {
    return fmt::format("{} has AMD GPUs, whose telemetry is not read", name);
  }
  if (run.holds_for_fractions || pod["spec"]["priorityClassName"].String().starts_with("system-") ||
      pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].present()) {
    return fmt::format("{} is part of the cluster itself", name);
  }
  return {};
}

class Builder {
 public:
  Builder(KubeApi& api, KubeNodes& nodes) : owners_(api), nodes_(nodes) { records_.sources.emplace_back(); }

  void Add(Json pod) {
    if (IsOneOf(pod["status"]["phase"].String(), {"Succeeded", "Failed"})) {
      return;
    }
    records_.runs.clear();
    static_cast<void>(kubernetes::TryObject(pod, records_));
    const bool is_read = !records_.runs.empty();
    const Run run = is_read ? records_.runs[0] : Run();
    Member& member = members_.emplace_back(MemberOf(pod, run));
    member.obstacle = is_read ? member.obstacle : member.part.name + " could not be read";
    if (member.node.empty() && run.gpus > 0 && !member.is_leaving && run.wait_reason != WaitReason::kQuota &&
        kube::ConditionOf(pod, "PodScheduled")["reason"].String() == "Unschedulable") {
      const std::string key = "on " + pod["spec"]["nodeSelector"].Source();
      selectors_[key] = LabelsOf(pod["spec"]["nodeSelector"]);
      listing_.waiting[key] += member.gpus.value_or(1);
    }
    // dcgm-exporter can give its own pod's name as the host's.
    if (member.owner.kind == "DaemonSet" && member.part.name.contains("dcgm") && nodes_.contains(member.node) &&
        std::ranges::count(nodes_[member.node].names, member.part.name) == 0) {
      nodes_[member.node].names.push_back(member.part.name);
    }
  }

  Listing Finish(const Job* only) {
    // A Deployment's pods can be in several ReplicaSets, so owners are needed before groups are.
    for (Member& member : members_) {
      if (member.part.devices > 0 && !member.node.empty() && !member.owner.uid.empty()) {
        member.ties.push_back(owners_.Of(member.part.name_space, member.owner).root);
      }
    }
    for (const std::vector<Member*>& group : Groups()) {
      const auto holds = [](const Member* each) { return each->part.devices > 0 && !each->node.empty(); };
      const auto is_asked_for = [&](const Member* each) {
        return only == nullptr || std::ranges::count(only->parts, each->part.instance, &Part::instance) > 0;
      };
      if (std::ranges::any_of(group, holds) && std::ranges::any_of(group, is_asked_for)) {
        listing_.jobs.push_back(JobOf(group));
      }
      for (const Member* each : group) {
        if (!each->is_leaving) {
          listing_.staying.insert(each->part.instance);
        }
      }
    }
    std::ranges::sort(listing_.jobs, {}, &Job::id);
    return std::move(listing_);
  }

 private:
  Member MemberOf(Json pod, const Run& run) {
    const kube::Meta meta = kube::ReadMeta(pod);
    const Names& names = *records_.names;
    const bool has_gpus = run.gpus > 0 || pod["spec"]["resourceClaims"].At(0).present();
    Member member{.part = {.instance = meta.uid,
                           .label = meta.name,
                           .name_space = meta.name_space,
                           .name = meta.name,
                           .user = names[run.user],
                           .account = meta.name_space,
                           .partition = meta.Tag("unidle/queue").empty() ? names[run.partition]
                                                                         : std::string(meta.Tag("unidle/queue")),
                           .labels = LabelsOf(pod["metadata"]["labels"]),
                           .kind = run.kind == Kind::kUnknown ? Kind::kBatch : run.kind,
                           .devices = has_gpus ? DevicesOf(pod) : 0,
                           .containers = static_cast<int>(pod["spec"]["containers"].Items().size())},
                  .node = pod["spec"]["nodeName"].Text(),
                  .owner = meta.owner,
                  .ties = TiesOf(pod["metadata"]),
                  .since = kube::ReadTime(pod["status"]["startTime"]).value_or(kDistantFuture),
                  .snooze = SnoozeIn(pod["metadata"]),
                  .obstacle = ObstacleOf(pod, run),
                  .is_leaving = static_cast<bool>(meta.deleted)};
    member.gpus = GpusOf(run, nodes_.contains(member.node) ? nodes_[member.node] : KubeNode());
    if (const auto deadline = DurationOf(pod["spec"]["activeDeadlineSeconds"].Number().value_or(-1));
        deadline && member.since != kDistantFuture) {
      member.limit = member.since + *deadline;
    }
    for (const Json container : pod["status"]["containerStatuses"].Items()) {
      member.since = std::max(member.since, kube::ReadTime(container["state"]["running"]["startedAt"]).value_or({}));
    }
    return member;
  }

  std::vector<std::vector<Member*>> Groups() {
    std::vector<std::size_t> parents(members_.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto root = [&](std::size_t at) {
      for (; parents[at] != at; at = parents[at]) {
        parents[at] = parents[parents[at]];
      }
      return at;
    };
    std::map<std::string_view, std::size_t> firsts;
    for (std::size_t i = 0; i < members_.size(); ++i) {
      for (const std::string& tie : members_[i].ties) {
        parents[root(i)] = root(firsts.try_emplace(tie, i).first->second);
      }
    }
    std::vector<std::vector<Member*>> groups(members_.size());
    for (std::size_t i = 0; i < members_.size(); ++i) {
      groups[root(i)].push_back(&members_[i]);
    }
    return groups;
  }

  void AddPart(Member& member, Job& job) {
    const Ownership& ownership = owners_.Of(member.part.name_space, member.owner);
    const KubeNode node = nodes_.contains(member.node) ? nodes_[member.node] : KubeNode{.names = {member.node}};
    Part& part = job.parts.emplace_back(member.part);
    part.seats = {{.names = node.names, .node_cards = node.cards}};
    // Whatever else is kept running by a controller is there to answer requests.
    if (IsOneOf(member.owner.kind, {"ReplicaSet", "StatefulSet"})) {
      const bool is_notebook = ownership.scalable && ownership.scalable->kind == "Notebook";
      part.kind = is_notebook || part.kind == Kind::kInteractive ? Kind::kInteractive : Kind::kServing;
    }
    job.kind = job.parts.size() == 1 || part.kind == Kind::kServing ? part.kind : job.kind;
    job.user = job.user.empty() ? part.user : job.user;
    job.gpus = job.gpus && member.gpus ? std::optional(*job.gpus + *member.gpus) : std::nullopt;
    job.since = std::max(job.since, member.since);
    job.snooze = std::max({job.snooze, member.snooze, ownership.snooze});
    job.limit =
        job.parts.size() == 1 || (job.limit && member.limit) ? std::max(job.limit, member.limit) : Maybe<Time>();
    member.is_leaving = member.is_leaving || ownership.is_stopping;
    for (const std::string& obstacle :
         {member.is_leaving ? part.name + " is already on its way out" : "", member.obstacle, ownership.obstacle}) {
      job.obstacle = job.obstacle.empty() ? obstacle : job.obstacle;
    }
    for (const auto& [key, selector] : selectors_) {
      if (part.devices > 0 && std::ranges::includes(node.labels, selector) &&
          std::ranges::count(job.wanted_by, key) == 0) {
        job.wanted_by.push_back(key);
      }
    }
  }

  Job JobOf(std::vector<Member*> group) {
    std::ranges::sort(group, {},
                      [](const Member* each) { return std::pair(each->part.devices == 0, each->part.name); });
    const Member& first = *group[0];
    const Ownership& ownership = owners_.Of(first.part.name_space, first.owner);
    Job job;
    job.id = first.part.name_space + "/" + first.part.name;
    job.account = first.part.name_space;
    job.gpus = 0;
    job.owner = ownership.scalable;
    job.only_action = job.owner ? Action::kScaleDown : Action::kEvict;
    std::vector<std::string> uids;
    bool is_mixed = job.owner && std::ssize(group) != ownership.replicas;
    for (Member* member : group) {
      AddPart(*member, job);
      uids.push_back(member->part.instance);
      const Ownership& its = owners_.Of(member->part.name_space, member->owner);
      is_mixed = is_mixed || ((job.owner || its.scalable) && its.root != ownership.root);
    }
    if (is_mixed && job.obstacle.empty()) {
      job.obstacle = "its pods are not just the replicas of one owner";
    }
    const auto is_anothers = [&](const Part& part) { return !part.user.empty() && part.user != job.user; };
    if (job.obstacle.empty() && std::ranges::any_of(job.parts, is_anothers)) {
      job.obstacle = "its pods have several users, and only one would be told";
    }
    job.instance = uids.size() == 1 ? uids[0] : fmt::format("{}+{}", uids[0], Digest(Join(uids, ",")));
    return job;
  }

  Owners owners_;
  KubeNodes& nodes_;
  Records records_;
  std::vector<Member> members_;
  std::map<std::string, Labels> selectors_;
  Listing listing_;
};

Status ListAll(KubeApi& api, const std::string& path, const std::function<void(Json)>& visit) {
  const bool is_served = UNIDLE_TRY(ListEach(api, path, visit));
  return is_served ? Status() : ExternalError(api.server() + " is not a Kubernetes API server");
}

}  // namespace

std::string Digest(std::string_view text) { return fmt::format("{:016x}", Fnv1a(text)); }

Result<KubeNodes> ListKubeNodes(KubeApi& api) {
  KubeNodes nodes;
  Records records;
  records.sources.emplace_back();
  const auto add = [&](Json object) {
    const std::string name = object["metadata"]["name"].Text();
    KubeNode& node = nodes[name] = {.names = {name}, .labels = LabelsOf(object["metadata"]["labels"])};
    records.nodes.clear();
    static_cast<void>(kubernetes::TryObject(object, records));
    for (const Node& read : records.nodes) {
      node.cards = static_cast<int>(std::ceil(ToGpus(read.gpus) - 1e-6));
      node.device_share = read.device_share > 0 ? ToGpus(read.device_share) : 1;
      node.instance_share = ToGpus(read.instance_share);
    }
  };
  UNIDLE_TRY(ListAll(api, "/api/v1/nodes", add));
  return nodes;
}

Result<Listing> ListKubeJobs(KubeApi& api, KubeNodes& nodes, const Job* only) {
  Builder builder(api, nodes);
  const std::string path = only == nullptr ? "/api/v1/pods" : "/api/v1/namespaces/" + ForUrl(only->account) + "/pods";
  UNIDLE_TRY(ListAll(api, path, [&](Json pod) { builder.Add(pod); }));
  return builder.Finish(only);
}

}  // namespace unidle::reclaim
