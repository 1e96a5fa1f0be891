// What reclaim reads from Kubernetes and Prometheus, served on loopback from the case's files, and rclone's listings.

#include <algorithm>
#include <fstream>

#include "base/http_server.h"
#include "base/text.h"
#include "case.h"
#include "controller/reclaim/idleness.h"
#include "controller/reclaim/kube_pods.h"
#include "node/stage/rclone_listing.h"

namespace unidle::fuzz {
namespace {

using namespace std::chrono_literals;

// The answer is the file that has the name of a step of the path, the last step first.
HttpPage Answer(const Case& input, std::string_view path) {
  std::vector<std::string_view> steps = Split(path, '/');
  std::ranges::reverse(steps);
  for (const std::string_view step : steps) {
    if (const auto file = std::ranges::find(input.files, step, &Case::File::name); file != input.files.end()) {
      return {.body = file->content};
    }
  }
  return {.body = R"({"kind": "List", "items": []})"};
}

}  // namespace

bool ReadReplies(const Case& input) {
  int asked = 0;  // A list may go on for as long as its server does.
  const auto server = HttpServer::Listen("0", [&](std::string_view path) {
                        return ++asked > 100 ? HttpPage{.status = 500} : Answer(input, path);
                      }).value();
  const std::string url = "http://" + server->address();
  std::ofstream("own kubeconfig")
      << R"({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],)"
      << R"("clusters": [{"name": "c", "cluster": {"server": ")" << url << R"("}}]})";
  const auto api = KubeApi::Connect("own kubeconfig", "").value();
  reclaim::KubeNodes nodes = reclaim::ListKubeNodes(*api).value_or(reclaim::KubeNodes());
  const reclaim::Listing listing = reclaim::ListKubeJobs(*api, nodes, nullptr).value_or(reclaim::Listing());
  PrometheusSamples prometheus({.url = url});
  static_cast<void>(prometheus.Clock());
  const reclaim::Readings readings = reclaim::FetchGlance(prometheus, 5min).value_or(reclaim::Readings());
  bool has_verdict = false;
  for (const reclaim::Job& job : listing.jobs) {
    using State = reclaim::Idleness::State;
    const State state = reclaim::Measure(job, readings, {}, {.idle_for = 3min}, {kNewYear, kNewYear + 3min}).state;
    Require(state != State::kIdle || !readings.hosts.empty(), "no job is idle without telemetry");
    has_verdict |= state != State::kUnknown;
  }
  return has_verdict;
}

bool ReadObjectListing(const Case& input) {
  const Result<node::stage::Listing> listing = node::stage::ParseRcloneListing(input.Content(0), input.arguments);
  for (const node::stage::Entry& entry : listing.value_or(node::stage::Listing())) {
    Require(!entry.path.starts_with('/') && !("/" + entry.path + "/").contains("/../"), "no name leads out of the set");
  }
  return listing.has_value();
}

}  // namespace unidle::fuzz
