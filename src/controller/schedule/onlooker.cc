#include "controller/schedule/onlooker.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "base/service.h"
#include "formats/kubernetes/api/fields.h"

namespace unidle::controller {
namespace {

using namespace std::chrono_literals;

constexpr Duration kClockSkew = 30s;

}  // namespace

Home FindHome(KubeApi& api, const ScheduleOptions& options) {
  Home home{options.home_namespace, options.settings.name};
  if (!home.name_space.empty()) {
    return home;
  }
  const KubeReply reply =
      api.Await({.path = "/apis/coordination.k8s.io/v1/leases?fieldSelector=" + ForUrl("metadata.name=" + home.name)});
  JsonParser parser;
  home.name_space = kUsualHome;
  Maybe<Time> newest;
  for (const Json lease : parser.Parse(reply.body).value_or(Json())["items"].Items()) {
    if (const Maybe<Time> renewed = kube::ReadTime(lease["spec"]["renewTime"]); renewed >= newest) {
      newest = renewed;
      home.name_space = lease["metadata"]["namespace"].Text();
    }
  }
  return home;
}

Result<std::unique_ptr<Onlooker>> Onlooker::Connect(const ScheduleOptions& options) {
  std::unique_ptr<KubeApi> api = UNIDLE_TRY(KubeApi::Connect(options.kubeconfig, options.context));
  auto onlooker = std::make_unique<Onlooker>(std::move(api));
  onlooker->home = FindHome(*onlooker->api, options);
  onlooker->feed.emplace(*onlooker->api, onlooker->home, true);
  return onlooker;
}

Status Onlooker::Await() {
  UNIDLE_TRY(feed->Await());
  for (const std::string& problem : feed->Forbidden()) {
    Log("Taken to be empty: " + problem);
  }
  return {};
}

Result<bool> Onlooker::HasScheduler() {
  const KubeReply reply = api->Await({.path = fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}",
                                                          ForUrl(home.name_space), ForUrl(home.name))});
  if (!reply.ok() && reply.status != 404) {
    return Unreachable(*api, reply);
  }
  JsonParser parser;
  const Json spec = parser.Parse(reply.body).value_or(Json())["spec"];
  const Duration duration = std::chrono::seconds{kube::IntegerOf(spec["leaseDurationSeconds"])};
  return !spec["holderIdentity"].String().empty() &&
         kube::ReadTime(spec["renewTime"]).value_or(kDistantPast) + duration + kClockSkew > Now();
}

}  // namespace unidle::controller
