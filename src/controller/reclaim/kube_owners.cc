#include "controller/reclaim/kube_owners.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/escape.h"
#include "base/text.h"
#include "formats/kubernetes/api/fields.h"

namespace unidle::reclaim {
namespace {

std::string PathOf(const std::string& name_space, const kube::Owner& owner) {
  const std::map<std::string_view, const char*> groups = {{"ReplicaSet", "apps"},
                                                          {"Deployment", "apps"},
                                                          {"StatefulSet", "apps"},
                                                          {"Job", "batch"},
                                                          {"Notebook", "kubeflow.org"}};
  return fmt::format("/apis/{}/v1/namespaces/{}/{}s/{}", groups.at(owner.kind), ForUrl(name_space), Lower(owner.kind),
                     ForUrl(owner.name));
}

// The mark of a tool that would undo a change of replicas, or that counts on making such changes itself.
std::string ManagerOf(Json metadata) {
  for (const std::string_view section : {"labels", "annotations"}) {
    for (const auto& [key, value] : metadata[section].Members()) {
      if (ContainsAny(Cut(key, '/').first,
                      {"argoproj.io", "fluxcd.io", "flux.weave.works", "configmanagement.gke.io", "configsync.gke.io",
                       "config.k8s.io", "cattle.io", "k14s.io", "carvel.dev", "spinnaker.io", "pipecd.dev", "keda.sh",
                       "knative.dev", "autoscal", "downscaler"})) {
        return fmt::format("it has the mark {}", key);
      }
      if (key == "app.kubernetes.io/managed-by" && !IsOneOf(Lower(value.String()), {"helm", "kustomize"})) {
        return fmt::format("it is managed by {}", Quoted(value.String()));
      }
    }
  }
  for (const Json entry : metadata["managedFields"].Items()) {
    if (const std::string_view name = entry["manager"].String();
        ContainsAny(Lower(name), {"argocd", "kustomize-controller", "helm-controller", "flux", "fleet", "configsync",
                                  "kapp", "keda", "terraform", "pulumi"})) {
      return fmt::format("{} writes to it", Quoted(name));
    }
  }
  return {};
}

std::string DoubtAbout(Json object, const kube::Owner& owner, const kube::Owner& above, bool climbs) {
  std::string doubt = ManagerOf(object["metadata"]);
  if (!climbs && !above.kind.empty()) {
    doubt = fmt::format("the {} {} controls it", above.kind, above.name);
  } else if (!climbs && owner.kind == "ReplicaSet") {
    doubt = "it belongs to no Deployment";
  } else if (object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"].String() == "Delete") {
    doubt = "that would delete its volumes";
  }
  return doubt;
}

}  // namespace

Result<bool> ListEach(KubeApi& api, const std::string& path, const std::function<void(Json)>& visit) {
  JsonParser parser;
  std::string token;
  do {
    const KubeReply reply =
        api.Await({.path = path + "?limit=500" + (token.empty() ? "" : "&continue=" + ForUrl(token))});
    if (reply.status == 404 && token.empty()) {
      return false;
    }
    const Json page = parser.Parse(reply.body).value_or(Json());
    const std::string next = page["metadata"]["continue"].Text();
    if (!reply.ok() || !page["kind"].String().ends_with("List") || (!next.empty() && next == token)) {
      return ExternalError(
          fmt::format("{}{}: {}", api.server(), path, reply.ok() ? "not a Kubernetes list" : reply.problem));
    }
    std::ranges::for_each(page["items"].Items(), visit);
    token = next;
  } while (!token.empty());
  return true;
}

std::optional<Duration> SnoozeIn(Json metadata) {
  std::optional<Duration> snooze;
  for (const std::string_view section : {"labels", "annotations"}) {
    if (const Json value = metadata[section][kSnoozeAnnotation]; value.present()) {
      snooze = std::max(snooze.value_or(Duration()), SnoozeOf(value.String()));
    }
  }
  return snooze;
}

Result<std::string> Owners::AutoscalerOf(const std::string& name_space, const kube::Owner& owner) {
  if (!autoscalers_.contains(name_space)) {
    std::map<std::string, std::string> targets;
    constexpr std::array<std::array<const char*, 3>, 3> kKinds = {
        {{"autoscaling/v2", "HorizontalPodAutoscaler", "scaleTargetRef"},
         {"keda.sh/v1alpha1", "ScaledObject", "scaleTargetRef"},
         {"autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "targetRef"}}};
    for (const auto& kind : kKinds) {
      const auto add = [&](Json item) {
        const Json target = item["spec"][kind[2]];
        targets[(target["kind"].present() ? target["kind"].Text() : "Deployment") + "/" + target["name"].Text()] =
            fmt::format("the {} {} scales it", kind[1], item["metadata"]["name"].String());
      };
      const std::string path = fmt::format("/apis/{}/namespaces/{}/{}s", kind[0], ForUrl(name_space), Lower(kind[1]));
      const bool is_served = UNIDLE_TRY(ListEach(api_, path, add));
      if (!is_served && &kind == kKinds.data()) {
        return ExternalError("the server has no autoscaling/v2");
      }
    }
    autoscalers_[name_space] = std::move(targets);
  }
  return autoscalers_[name_space][owner.kind + "/" + owner.name];
}

Status Owners::Climb(const std::string& name_space, kube::Owner owner, Ownership& found) {
  JsonParser parser;
  for (bool climbs = true; climbs;) {
    const std::string path = PathOf(name_space, owner);
    const KubeReply reply = api_.Await({.path = path});
    const Json object = parser.Parse(reply.body).value_or(Json());
    const kube::Meta meta = kube::ReadMeta(object);
    if (!reply.ok() || meta.uid != owner.uid) {
      return ExternalError(reply.ok() ? "another has taken its name" : reply.problem);
    }
    found.root = owner.uid;
    found.snooze = std::max(found.snooze, SnoozeIn(object["metadata"]));
    if (owner.kind == "Job") {
      found.root = meta.owner.kind.empty() || meta.owner.kind == "CronJob" ? owner.uid : meta.owner.uid;
      // Nothing would tie it to the rest of such a controller's work, which may be busy.
      if (!IsOneOf(meta.owner.kind, {"", "CronJob", "JobSet", "MPIJob"})) {
        found.obstacle =
            fmt::format("its Job {} is only a part of the {} {}", owner.name, meta.owner.kind, meta.owner.name);
      }
      return {};
    }
    climbs = (owner.kind == "ReplicaSet" && meta.owner.kind == "Deployment") ||
             (owner.kind == "StatefulSet" && meta.owner.kind == "Notebook");
    std::string doubt = DoubtAbout(object, owner, meta.owner, climbs);
    if (doubt.empty()) {
      doubt = UNIDLE_TRY(AutoscalerOf(name_space, owner));
    }
    if (!doubt.empty()) {
      found.obstacle = fmt::format("its {} {} may not be scaled down: {}", owner.kind, owner.name, doubt);
    }
    found.scalable = {owner.kind, path, owner.uid, object["metadata"]["resourceVersion"].Text()};
    found.replicas = owner.kind == "Notebook" ? found.replicas : kube::IntegerOf(object["spec"]["replicas"], 1);
    found.is_stopping = found.replicas == 0 ||
                        (owner.kind == "Notebook" && object["metadata"]["annotations"][kStopAnnotation].present());
    owner = meta.owner;
  }
  return {};
}

const Ownership& Owners::Of(const std::string& name_space, const kube::Owner& owner) {
  const auto [at, is_new] = known_.try_emplace(owner.uid, Ownership{.root = owner.uid});
  Ownership& found = at->second;
  if (!is_new || IsOneOf(owner.kind, {"", "PyTorchJob", "TFJob", "JAXJob", "MPIJob"})) {
    return found;
  }
  if (!IsOneOf(owner.kind, {"ReplicaSet", "StatefulSet", "Job"})) {
    found.obstacle = fmt::format("its {} {} might only make it again", owner.kind, owner.name);
  } else if (const Status climbed = Climb(name_space, owner, found); !climbed) {
    found.obstacle =
        fmt::format("what controls its {} {} is not known: {}", owner.kind, owner.name, climbed.error().message);
  }
  return found;
}

}  // namespace unidle::reclaim
