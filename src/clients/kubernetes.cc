#include "clients/kubernetes.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "base/json.h"
#include "formats/kubernetes/object_reader.h"

namespace unidle {
namespace {

constexpr int kPageSize = 500;
constexpr int kGone = 410;

std::unexpected<Error> Refusal(const std::string& url, int status, Json reply) {
  const char* hint = status == 403 ? "; an audit needs to list nodes and pods in all namespaces" : "";
  return ExternalError(fmt::format(
      "{} answered {}: {}{}", DisplayUrl(url), status,
      reply["message"].String().empty() ? "not a Kubernetes list" : Shorten(reply["message"].String(), 300), hint));
}

Status List(HttpClient& client, const std::string& url, Records& records, Progress& progress) {
  records.sources.push_back({.name = DisplayUrl(url)});
  const Input source = UNIDLE_TRY(Input::FromBytes("", DisplayUrl(url)));
  const std::size_t runs_before = records.runs.size();
  const std::size_t nodes_before = records.nodes.size();
  JsonParser parser;
  std::string token;
  for (int restarts = 0;;) {
    progress.Show(fmt::format("Listing {}: {}", source.name(), records.sources.back().records));
    const HttpReply reply = UNIDLE_TRY(
        client.Get(fmt::format("{}?limit={}{}", url, kPageSize, token.empty() ? "" : "&continue=" + ForUrl(token))));
    const Json page = parser.Parse(reply.body).value_or(Json());
    // A list that takes longer than the server keeps its history must start again, or it would mix two moments.
    if (reply.status == kGone && ++restarts <= 3) {
      records.runs.resize(runs_before);
      records.nodes.resize(nodes_before);
      records.sources.back().records = 0;
      token.clear();
      continue;
    }
    if (reply.status != 200 || !page["kind"].String().ends_with("List")) {
      return Refusal(url, reply.status, page);
    }
    for (const Json item : page["items"].Items()) {
      records.Count(kubernetes::TryObject(item, records).value_or(Parsed<void>()), source,
                    records.sources.back().records + 1);
    }
    if (page["metadata"]["continue"].String() == token && !token.empty()) {
      return ExternalError(source.name() + " keeps giving the same page");
    }
    token = page["metadata"]["continue"].Text();
    if (token.empty()) {
      break;
    }
  }
  records.SetFormat("Kubernetes API");
  return {};
}

}  // namespace

Status CollectKubernetes(const KubeConnection& connection, Records& records, Progress& progress) {
  HttpClient client(connection.http);
  UNIDLE_TRY(List(client, connection.server + "/api/v1/nodes", records, progress));
  UNIDLE_TRY(List(client, connection.server + "/api/v1/pods", records, progress));
  records.has_queue_listing = true;
  records.scheduler = Scheduler::kKubernetes;
  return {};
}

}  // namespace unidle
