#include <fmt/core.h>

#include "base/escape.h"
#include "base/service.h"
#include "base/text.h"
#include "controller/schedule/onlooker.h"

namespace unidle::controller {

Result<live::Explanation> ExplainPod(const ScheduleOptions& options, const std::string& pod) {
  const std::unique_ptr<Onlooker> cluster = UNIDLE_TRY(Onlooker::Connect(options));
  const std::string& usual = cluster->api->name_space();
  const std::string key = pod.contains('/') ? pod : fmt::format("{}/{}", usual.empty() ? "default" : usual, pod);
  const auto missing = [&] { return InputError("there is no pod " + Quoted(key) + "; write NAMESPACE/POD"); };
  if (const Status status = cluster->Await(); !status) {
    // Whoever may not list the cluster may still read their own pod.
    const auto [name_space, name] = Cut(key, '/');
    const KubeReply reply =
        cluster->api->Await({.path = fmt::format("/api/v1/namespaces/{}/pods/{}", ForUrl(name_space), ForUrl(name))});
    JsonParser parser;
    const Json object = parser.Parse(reply.body).value_or(Json());
    if (!reply.ok() || object["kind"].String() != "Pod") {
      return reply.status == 404 && object["kind"].String() == "Status" ? missing() : std::unexpected(status.error());
    }
    Log("Only the pod's own account is shown, since the cluster could not be read: " + status.error().message);
    const auto read = std::make_shared<const live::Pod>(kube::PodReader().Read(object));
    return live::Explanation{read, read->notice};
  }
  const live::PodPtr found = cluster->feed->mirror().Find<live::Pod>(key);
  if (!found) {
    return missing();
  }
  live::Settings settings = options.settings;
  settings.name = found->scheduler;
  live::Books books(cluster->feed->mirror(), settings, {}, Now());
  return live::Explain(books, found);
}

}  // namespace unidle::controller
