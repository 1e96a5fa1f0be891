// What the commands that act on a cluster read from it.

#include <algorithm>

#include "base/json_taming.h"
#include "base/text.h"
#include "case.h"
#include "clients/lease_record.h"
#include "controller/reclaim/slurm_queue.h"
#include "controller/schedule/usage_note.h"
#include "formats/kubernetes/api/readers.h"
#include "live/engine.h"
#include "live/explain.h"
#include "report/schedule_report.h"

namespace unidle::fuzz {
namespace {

using namespace std::chrono_literals;

void Put(std::string_view resource, Json object, kube::PodReader& pods, live::Mirror& mirror) {
  if (resource == "pods") {
    mirror.Put(pods.Read(object));
  } else if (resource == "configmaps") {
    mirror.Put(kube::ReadQueueMap(object));
  }
  for (const kube::Collection& collection : kube::Collections()) {
    if (std::string_view(collection.path).ends_with("/" + std::string(resource))) {
      mirror.Put(collection.read(object));
      return;
    }
  }
}

}  // namespace

// Each file is one moment, and each of its lines a resource's name and an object. The second file is read a minute
// after the first, and so on.
bool ReadCluster(const Case& input) {
  live::Mirror mirror;
  const live::Settings settings{.topology_key = "rack"};
  kube::PodReader pods;
  JsonParser parser;
  Time now = kNewYear;
  const std::optional<LeaseRecord> lease = ReadLease(input.Content(0), controller::kUsageNote);
  if (lease) {
    Require(parser.Parse(WriteLease(*lease, "unidle", controller::kUsageNote)).has_value(),
            "a lease that was read can be written");
  }
  live::Engine engine(mirror, settings, controller::ReadUsage(lease ? lease->note : "", now, settings.half_life), now);
  bool has_bound = false;
  for (const Case::File& file : input.files) {
    for (const std::string_view line : Split(file.content, '\n')) {
      const auto [resource, text] = Cut(line, ' ');
      if (const Result<Json> object = ParseTamed(parser, text)) {
        Put(resource, *object, pods, mirror);
      }
    }
    engine.Refresh(now += 1min);
    for (const live::Binding& binding : engine.Step().bindings) {
      const auto is_it = [&](const auto& entry) { return entry.second->name == binding.node; };
      Require(std::ranges::any_of(mirror.All<kube::Node>(), is_it), "a pod is bound to a node that exists");
      has_bound |= engine.Confirm(binding);
    }
    engine.Tell();
  }
  for (const auto& [key, pod] : mirror.All<kube::Pod>()) {
    const live::Explanation explanation = live::Explain(engine.books(), pod);
    Require(parser.Parse(JsonReport(explanation)).has_value(), "the JSON can be read");
    Require(!TerminalReport(explanation, false).contains('\x1b'), "no control character reaches a terminal");
  }
  return has_bound;
}

// The files are the answers of `scontrol show node`, `squeue` with | between its fields, and `scontrol show job`.
bool ReadSlurmQueue(const Case& input) {
  const auto answer = [&](const std::vector<std::string>& command) -> Result<std::string> {
    if (command[0] == "scontrol") {
      return input.Content(command.back() == "node" ? 0 : 2);
    }
    const std::string_view mark = Cut(Cut(command.back(), ',').first, '0').second;
    const std::string queue = input.Content(1);
    const std::vector<std::string_view> fields = Split(queue, '|');
    return Join({fields.begin(), fields.end()}, mark);
  };
  const Result<reclaim::SlurmNodes> nodes = reclaim::ListSlurmNodes(answer);
  const Result<reclaim::Listing> listing =
      reclaim::ListSlurmJobs(nodes.value_or(reclaim::SlurmNodes()), nullptr, answer);
  for (const reclaim::Job& job : listing.value_or(reclaim::Listing()).jobs) {
    const bool is_plain = std::ranges::all_of(job.id, [](char c) { return IsDigit(c) || c == '_'; });
    Require(!job.obstacle.empty() || (is_plain && !job.id.empty()), "a job that can be stopped has a plain id");
  }
  return listing && !listing->jobs.empty();
}

}  // namespace unidle::fuzz
