#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/escape.h"
#include "base/json.h"
#include "base/text.h"
#include "clients/kube_api.h"
#include "node/doctor/doctor.h"

namespace unidle::doctor {
namespace {

struct Right {
  const char* verb;
  const char* resource;
  const char* subresource = "";
};

// In all namespaces.
Exam Rights(KubeApi& api, const char* id, std::initializer_list<Right> rights, const char* fix) {
  std::vector<std::string> all;
  std::vector<std::string> lacking;
  for (const Right& right : rights) {
    const KubeReply reply = api.Await(
        {.method = "POST",
         .path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
         .body = fmt::format(
             R"({{"spec": {{"resourceAttributes": {{"verb": "{}", "resource": "{}", "subresource": "{}"}}}}}})",
             right.verb, right.resource, right.subresource)});
    if (!reply.ok()) {
      return {id, Health::kBroken, "your rights cannot be asked for: " + reply.problem,
              "See what this says: kubectl auth whoami"};
    }
    all.push_back(
        fmt::format("{} {}{}{}", right.verb, right.resource, *right.subresource != 0 ? "/" : "", right.subresource));
    if (JsonParser parser; !parser.Parse(reply.body).value_or(Json())["status"]["allowed"].IsTrue()) {
      lacking.push_back(all.back());
    }
  }
  return lacking.empty() ? Exam{id, Health::kOk, "you may " + Join(all, ", ")}
                         : Exam{id, Health::kMissing, "you may not " + Join(lacking, ", "), fix};
}

bool OffersGpus(Json node) {
  return std::ranges::any_of(node["status"]["allocatable"].Members(), [](const auto& resource) {
    return ContainsAny(resource.first, {"nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu"}) &&
           resource.second.Number() > 0;
  });
}

Exam GpuNodes(KubeApi& api) {
  int nodes = 0;
  int with_gpus = 0;
  JsonParser parser;
  std::string token;
  std::string last;
  do {
    const KubeReply reply = api.Await({.path = "/api/v1/nodes?limit=500&continue=" + ForUrl(token)});
    if (!reply.ok()) {
      return {"kubernetes_gpus", Health::kBroken, "the nodes cannot be listed: " + reply.problem,
              "See what this says: kubectl get nodes"};
    }
    const Json page = parser.Parse(reply.body).value_or(Json());
    for (const Json node : page["items"].Items()) {
      ++nodes;
      with_gpus += OffersGpus(node) ? 1 : 0;
    }
    last = std::exchange(token, page["metadata"]["continue"].Text());
  } while (!token.empty() && token != last);
  const std::string found = fmt::format("{} of {} nodes offer GPUs through a device plugin", with_gpus, nodes);
  return with_gpus > 0
             ? Exam{"kubernetes_gpus", Health::kOk, found}
             : Exam{"kubernetes_gpus", Health::kMissing, found,
                    "Install NVIDIA's device plugin or GPU Operator; an audit does not count resource claims"};
}

}  // namespace

void ExamineKubernetes(const std::string& kubeconfig, const std::string& context, Checkup& checkup) {
  const Result<std::unique_ptr<KubeApi>> connected = KubeApi::Connect(kubeconfig, context);
  const KubeReply reply =
      connected ? (*connected)->Await({.path = "/version"}) : KubeReply{.problem = connected.error().message};
  if (!reply.ok()) {
    checkup.push_back({"kubernetes", Health::kBroken, reply.problem, "See what this says: kubectl version"});
    return;
  }
  KubeApi& api = **connected;
  JsonParser parser;
  checkup.push_back(
      {"kubernetes", Health::kOk,
       fmt::format("{} at {}", parser.Parse(reply.body).value_or(Json())["gitVersion"].Text(), api.server())});
  checkup.push_back(Rights(api, "kubernetes_reading", {{"list", "nodes"}, {"list", "pods"}, {"watch", "pods"}},
                           "audit and serve need that in all namespaces; ask for a ClusterRole that gives it"));
  if (checkup.back().health == Health::kOk) {
    checkup.push_back(GpuNodes(api));
  }
  checkup.push_back(Rights(api, "kubernetes_acting",
                           {{"create", "pods", "binding"}, {"create", "pods", "eviction"}, {"patch", "pods"}},
                           "schedule and reclaim --apply need that and more, which their Helm charts give them"));
}

}  // namespace unidle::doctor
