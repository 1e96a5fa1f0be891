#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/escape.h"
#include "base/json.h"
#include "controller/kubernetes_job.h"

namespace unidle::controller {
namespace {

class Api {
 public:
  Api(const KubeConnection& connection, std::string name_space)
      : client_(connection.http), server_(connection.server), name_space_(std::move(name_space)) {}

  // Returns the new object's uid.
  Result<std::string> Create(const Manifest& manifest, const std::string& body, std::string_view query = "") {
    const HttpReply reply =
        UNIDLE_TRY(client_.Send("POST", Url(manifest) + "?fieldValidation=Strict" + std::string(query), body));
    const Json answer = parser_.Parse(reply.body).value_or(Json());
    if (reply.status != 201) {
      const std::string_view message = answer["message"].String();
      return ExternalError(
          fmt::format("{} answered {}: {}", DisplayUrl(Url(manifest)), reply.status,
                      message.empty() ? "the cluster may not have this kind of object" : Shorten(message, 600)));
    }
    return answer["metadata"]["uid"].Text();
  }

  bool Delete(const Manifest& manifest, const std::string& name) {
    const auto reply =
        client_.Send("DELETE", Url(manifest) + "/" + ForUrl(name), R"({"propagationPolicy": "Background"})");
    return reply && reply->status / 100 == 2;
  }

  // False only where that is certain. Users need not be allowed to list nodes.
  bool MayHaveNode(const std::string& label, const std::string& value) {
    const auto reply = client_.Get(server_ + "/api/v1/nodes?limit=1&labelSelector=" + ForUrl(label + "=" + value));
    return !reply || reply->status != 200 || !parser_.Parse(reply->body).value_or(Json())["items"].Items().empty();
  }

 private:
  [[nodiscard]] std::string Url(const Manifest& manifest) const {
    return fmt::format("{}{}/namespaces/{}/{}", server_, manifest.group, ForUrl(name_space_), manifest.plural);
  }

  HttpClient client_;
  JsonParser parser_;
  std::string server_;
  std::string name_space_;
};

}  // namespace

Result<std::string> SubmitToKubernetes(const Submission& submission, KubernetesOptions options,
                                       const KubeConnection& connection, Notes& notes) {
  if (options.name_space.empty()) {
    options.name_space = connection.name_space.empty() ? "default" : connection.name_space;
  }
  const std::vector<Manifest> manifests = UNIDLE_TRY(Manifests(submission, options));
  Api api(connection, options.name_space);
  for (const Manifest& manifest : manifests) {
    UNIDLE_TRY(api.Create(manifest, manifest.json, "&dryRun=All"));
  }
  if (const auto [label, value] = GpuSelector(submission, options); !value.empty() && !api.MayHaveNode(label, value)) {
    notes.Warn("no_such_node", "no node has this label now, so the Job will wait; see --gpu-type and --gpu-label",
               label + "=" + value);
  }
  const std::string uid = UNIDLE_TRY(api.Create(manifests[0], manifests[0].json));
  for (const Manifest& manifest : std::span(manifests).subspan(1)) {
    auto owned = nlohmann::json::parse(manifest.json);
    owned["metadata"]["ownerReferences"].push_back(
        {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", submission.name}, {"uid", uid}});
    if (const Result<std::string> created = api.Create(manifest, owned.dump()); !created) {
      return ExternalError(created.error().message +
                           (api.Delete(manifests[0], submission.name)
                                ? "; the Job was removed again"
                                : "; remove the Job " + submission.name + ", which cannot run without it"));
    }
  }
  return options.name_space;
}

}  // namespace unidle::controller
