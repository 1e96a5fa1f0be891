#include "report/json_values.h"
#include "report/schedule_report.h"

namespace unidle {
namespace {

using json::Number;
using json::Out;
using json::TextIf;

constexpr std::size_t kExamples = 10;

Out SideOf(const live::Comparison::Side& side) {
  return {{"allocated_gpus", Number(side.census.allocated_gpus)},
          {"waiting_gpus", Number(side.waiting_gpus)},
          {"waiting_pods", side.waiting_pods},
          {"nodes_used", side.census.gpu_nodes - side.census.whole_nodes_free},
          {"whole_nodes_free", side.census.whole_nodes_free},
          {"allocated_gpu_hours", Number(side.allocated_gpu_hours)}};
}

}  // namespace

std::string JsonReport(const live::Comparison& comparison) {
  Out unsupported = Out::array();
  for (const auto& [constraint, pods] : comparison.unsupported) {
    unsupported.push_back({{"constraint", constraint}, {"pods", pods}});
  }
  std::vector<std::string> examples = comparison.startable;
  examples.resize(std::min(examples.size(), kExamples));
  return json::Dump(
      {{"schema", 1},
       {"kind", "shadow"},
       {"watched_s", Number(Seconds(comparison.watched))},
       {"gpus", Number(comparison.actual.census.gpus)},
       {"gpu_nodes", comparison.actual.census.gpu_nodes},
       {"actual", SideOf(comparison.actual)},
       {"unidle", SideOf(comparison.ours)},
       {"gained_gpu_hours", Number(comparison.ours.allocated_gpu_hours - comparison.actual.allocated_gpu_hours)},
       {"could_start_now",
        {{"pods", comparison.startable.size()}, {"gpus", Number(comparison.startable_gpus)}, {"examples", examples}}},
       {"unsupported_pods", unsupported}});
}

std::string JsonReport(const live::Explanation& explanation) {
  const live::Pod& pod = *explanation.pod;
  Out out = {{"schema", 1},
             {"kind", "explanation"},
             {"pod", pod.key()},
             {"node", TextIf(pod.node)},
             {"nominated_node", TextIf(pod.notice.nominated_node)},
             {"reason", TextIf(explanation.notice.reason)},
             {"message", TextIf(explanation.notice.message)},
             {"queue", nullptr},
             {"gang", nullptr},
             {"requests", Out::object()},
             {"feasible_nodes", nullptr},
             {"refused_nodes", nullptr}};
  if (const auto& queue = explanation.queue) {
    out["queue"] = {{"name", queue->name},
                    {"held_gpus", Number(queue->held_gpus)},
                    {"quota_gpus", Number(queue->quota)},
                    {"limit_gpus", Number(queue->limit)}};
  }
  if (const auto& gang = explanation.gang) {
    out["gang"] = {{"name", gang->name}, {"size", gang->size}, {"placed", gang->placed}, {"waiting", gang->waiting}};
  }
  for (const auto& [name, amount] : pod.demands->requests) {
    out["requests"][name] = name == "cpu" ? Number(static_cast<double>(amount) / 1000) : Out(amount);
  }
  if (explanation.feasible_nodes) {
    out["feasible_nodes"] = *explanation.feasible_nodes;
    out["refused_nodes"] = Out::array();
    for (const auto& [cause, names] : explanation.refused_nodes) {
      out["refused_nodes"].push_back({{"cause", cause}, {"nodes", names}});
    }
  }
  return json::Dump(out);
}

std::string JsonReport(const live::Defragmentation& plan) {
  Out moves = Out::array();
  for (const auto& [pod, to, gpus] : plan.moves) {
    moves.push_back({{"pod", pod->key()}, {"from", pod->node}, {"to", to}, {"gpus", Number(gpus)}});
  }
  Out kept = Out::array();
  for (const auto& [cause, nodes, example] : plan.kept) {
    kept.push_back({{"cause", cause}, {"nodes", nodes}, {"example", example}});
  }
  return json::Dump({{"schema", 1},
                     {"kind", "defragmentation"},
                     {"moves", moves},
                     {"freed_nodes", plan.freed_nodes},
                     {"whole_nodes_free", plan.whole_nodes_free},
                     {"fewest", plan.is_fewest},
                     {"kept_nodes", kept},
                     {"applied_moves", plan.applied_moves}});
}

}  // namespace unidle
