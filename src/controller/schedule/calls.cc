#include "controller/schedule/calls.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/escape.h"

namespace unidle::controller {
namespace {

using Object = nlohmann::json;
using Kind = live::Errand::Kind;

constexpr std::size_t kMostMessageCharacters = 1000;

std::string PathOf(std::string_view group, std::string_view plural, const kube::Meta& object) {
  return fmt::format("{}/namespaces/{}/{}/{}", group, ForUrl(object.name_space), plural, ForUrl(object.name));
}

std::string Text(const Object& object) { return object.dump(-1, ' ', false, Object::error_handler_t::replace); }

KubeCall Patch(std::string path, const std::string& version, Object patch) {
  patch["metadata"]["resourceVersion"] = version;
  return {"PATCH", std::move(path), Text(patch), kMergePatch};
}

std::string NewUuid() {
  std::random_device random;
  const auto bits = [&](unsigned count) { return random() >> (32U - count); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:04x}{:08x}", bits(32), bits(16), bits(12), 0x8000U | bits(14),
                     bits(16), bits(32));
}

std::string QuantityText(std::int64_t milli) {
  std::int64_t amount = milli / 1000;
  std::string suffix = milli % 1000 == 0 ? "" : "m";
  for (const char* next : {"Ki", "Mi", "Gi", "Ti"}) {
    if (suffix == "m" || amount == 0 || amount % 1024 != 0) {
      break;
    }
    amount /= 1024;
    suffix = next;
  }
  return std::to_string(suffix == "m" ? milli : amount) + suffix;
}

Object AllocationOf(const live::Errand& errand) {
  Object devices = Object::object();
  for (const kube::Grant& grant : errand.grants) {
    Object result = {
        {"request", grant.request}, {"driver", grant.driver}, {"pool", grant.pool}, {"device", grant.device}};
    if (grant.shared) {
      result["shareID"] = NewUuid();
    }
    for (const auto& [name, amount] : grant.consumed) {
      result["consumedCapacity"][name] = QuantityText(amount);
    }
    const auto& requests = errand.device_claim->requests;
    for (const auto& [taint, any_value] :
         std::ranges::find(requests, grant.request, &kube::DeviceRequest::name)->tolerations) {
      result["tolerations"].push_back({{"key", taint.key},
                                       {"value", taint.value},
                                       {"effect", taint.effect},
                                       {"operator", any_value ? "Exists" : "Equal"}});
    }
    devices["results"].push_back(std::move(result));
  }
  for (std::size_t i = 0; i < errand.classes.size(); ++i) {
    for (const std::string& source : errand.classes[i]->configs) {
      devices["config"].push_back(Object::parse(source));
      devices["config"].back().update(
          {{"source", "FromClass"}, {"requests", Object::array({errand.device_claim->requests[i].name})}});
    }
  }
  for (const std::string& source : errand.device_claim->configs) {
    devices["config"].push_back(Object::parse(source));
    devices["config"].back()["source"] = "FromClaim";
  }
  Object allocation = {{"devices", devices}};
  if (!errand.node.empty()) {
    allocation["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0] = {
        {"key", "metadata.name"}, {"operator", "In"}, {"values", Object::array({errand.node})}};
  }
  return allocation;
}

KubeCall DeviceCall(const live::Errand& errand) {
  const kube::DeviceClaim& claim = *errand.device_claim;
  const std::string path = PathOf("/apis/resource.k8s.io/v1", "resourceclaims", claim);
  Object patch;
  if (errand.kind == Kind::kProtect) {
    patch["metadata"]["finalizers"] = claim.finalizers;
    patch["metadata"]["finalizers"].push_back(live::kClaimFinalizer);
    return Patch(path, claim.version, patch);
  }
  Object& status = patch["status"];
  if (errand.kind == Kind::kRelease) {
    status = {{"allocation", nullptr}, {"reservedFor", nullptr}, {"devices", nullptr}};
    return Patch(path + "/status", claim.version, patch);
  }
  for (const kube::Consumer& consumer : claim.consumers) {
    status["reservedFor"].push_back(Object::parse(consumer.source));
  }
  status["reservedFor"].push_back({{"resource", "pods"}, {"name", errand.pod->name}, {"uid", errand.pod->uid}});
  if (errand.kind == Kind::kAllocate) {
    status["allocation"] = AllocationOf(errand);
  }
  return Patch(path + "/status", claim.version, patch);
}

}  // namespace

KubeCall BindingCall(const live::Binding& binding) {
  return {
      "POST", PathOf("/api/v1", "pods", *binding.pod) + "/binding",
      fmt::format(
          R"({{"apiVersion":"v1","kind":"Binding","metadata":{{"name":{},"uid":{}}},"target":{{"kind":"Node","name":{}}}}})",
          ForJson(binding.pod->name), ForJson(binding.pod->uid), ForJson(binding.node))};
}

KubeCall EvictionCall(const live::Pod& pod, bool dry_run) {
  Object eviction = {{"apiVersion", "policy/v1"},
                     {"kind", "Eviction"},
                     {"metadata", {{"name", pod.name}, {"namespace", pod.name_space}}}};
  eviction["deleteOptions"]["preconditions"]["uid"] = pod.uid;
  if (dry_run) {
    eviction["deleteOptions"]["dryRun"] = Object::array({"All"});
  }
  return {"POST", PathOf("/api/v1", "pods", pod) + "/eviction", Text(eviction)};
}

KubeCall NoticeCall(const live::NoticeChange& change, Time now) {
  const auto& [pod, notice] = change;
  Object condition = {
      {"type", "PodScheduled"}, {"status", "False"}, {"reason", notice.reason}, {"message", notice.message}};
  if (pod->notice.reason.empty()) {
    condition["lastTransitionTime"] = FormatIso(now);
  }
  Object patch;
  patch["status"]["conditions"].push_back(condition);
  patch["status"]["nominatedNodeName"] = notice.nominated_node.empty() ? Object() : Object(notice.nominated_node);
  KubeCall call = Patch(PathOf("/api/v1", "pods", *pod) + "/status", pod->version, patch);
  call.content_type = kStrategicPatch;
  return call;
}

KubeCall ErrandCall(const live::Errand& errand) {
  if (errand.device_claim) {
    return DeviceCall(errand);
  }
  const kube::VolumeClaim& claim = *errand.volume_claim;
  Object patch;
  if (errand.kind == Kind::kProvision) {
    patch["metadata"]["annotations"][std::string(kube::kSelectedNode)] = errand.node;
    return Patch(PathOf("/api/v1", "persistentvolumeclaims", claim), claim.version, patch);
  }
  patch["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"] = "yes";
  patch["spec"]["claimRef"] = {{"apiVersion", "v1"},
                               {"kind", "PersistentVolumeClaim"},
                               {"namespace", claim.name_space},
                               {"name", claim.name},
                               {"uid", claim.uid}};
  return Patch("/api/v1/persistentvolumes/" + ForUrl(errand.volume->name), errand.volume->version, patch);
}

KubeCall EventCall(const live::Warning& event, bool is_warning, const std::string& scheduler, Time now) {
  const live::Pod& pod = *event.pod;
  const Object body = {
      {"metadata", {{"name", fmt::format("{}.{}", pod.uid, NewUuid().substr(24))}}},
      {"involvedObject",
       {{"apiVersion", "v1"}, {"kind", "Pod"}, {"namespace", pod.name_space}, {"name", pod.name}, {"uid", pod.uid}}},
      {"type", is_warning ? "Warning" : "Normal"},
      {"reason", event.reason},
      {"message", Shorten(event.message, kMostMessageCharacters)},
      {"source", {{"component", scheduler}}},
      {"reportingComponent", scheduler},
      {"firstTimestamp", FormatIso(now)},
      {"lastTimestamp", FormatIso(now)},
      {"count", 1}};
  return {"POST", "/api/v1/namespaces/" + ForUrl(pod.name_space) + "/events", Text(body)};
}

KubeCall ClosingCall(const std::string& node, Maybe<Time> until) {
  Object patch;
  patch["metadata"]["annotations"][std::string(kube::kClosedUntil)] = until ? Object(FormatIso(*until)) : Object();
  return {"PATCH", "/api/v1/nodes/" + ForUrl(node), Text(patch), kMergePatch};
}

}  // namespace unidle::controller
