#include "replay/idle_levers.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace unidle::replay {

void WarnOfIdleLevers(const Workload& workload, const Site& site, const Scenario& scenario, const Replayed& replayed,
                      Notes& notes) {
  const Incidents& incidents = replayed.incidents;
  const auto any_task = [&](const auto& test) { return std::ranges::any_of(workload.tasks, test); };
  const auto any_node = [&](const auto& test) { return std::ranges::any_of(site.frame.nodes, test); };
  const auto measured = [&](const Task& task) { return workload.usage->Of(task.run) != nullptr; };
  const auto cpu_only = [&](const Task& task) { return workload.RunOf(task).gpus == 0; };
  const auto has_cpus = [](const Node& node) { return node.gpus > 0 && node.cpus; };
  const auto warn = [&](bool idle, std::string_view what) {
    if (idle) {
      notes.Warn("lever_without_data", "some levers do nothing with this input", what);
    }
  };
  warn(scenario.reclaim_idle && !any_task(measured), "reclaim_idle needs GPU telemetry");
  warn(scenario.sharing != Sharing::kNone && incidents.shared_jobs == 0,
       scenario.sharing == Sharing::kMig ? "share found no one-GPU job with low measured use and memory on a MIG model"
                                         : "share found no one-GPU job with low measured use and memory");
  warn(scenario.cpus_kept_per_gpu && !(any_node(has_cpus) && any_task(cpu_only)),
       "reserve_cpus needs the nodes' CPUs, and jobs with no GPU");
  warn((scenario.restore || scenario.cold_start) && incidents.serving_starts == 0,
       "restore and cold_start need serving jobs, and a cold start that is measured or given");
  warn(scenario.restart_cost > Duration{} && !(scenario.node_mttf || scenario.faults || scenario.spot_nodes ||
                                               scenario.reclaim_idle || scenario.preemption() == Preemption::kRequeue),
       "restart_cost needs failures, spot nodes, reclaim or requeueing");
  const auto has_parts = [](const Run& run) { return run.placement_count > 1; };
  warn(scenario.elastic && incidents.slowdown == 0 && std::ranges::none_of(replayed.history.runs, has_parts),
       "elastic needs jobs of several nodes");
  const auto is_added = [&](const Placement& part) {
    return site.frame.Text(site.frame.nodes[part.node].name).starts_with("(added ");
  };
  warn(!scenario.add_nodes.empty() && !scenario.composable &&
           std::ranges::none_of(replayed.history.placements, is_added),
       "no job ran on the added nodes; jobs keep to their partitions and to the models that they asked for");
  std::set<std::string_view> partitions;
  for (const Task& task : scenario.partition_nodes.empty() ? std::span<const Task>() : workload.tasks) {
    std::ranges::copy(Split(workload.history->Text(workload.RunOf(task).partition), ','),
                      std::inserter(partitions, partitions.end()));
  }
  for (const auto& [name, count] : scenario.partition_nodes) {
    if (!partitions.contains(name)) {
      notes.Warn("name_unmatched", "the scenario names accounts, users, partitions or QOS that no job has", name);
    }
  }
  warn(!scenario.keep_quotas && workload.history->quotas.empty(), "the input has no quotas to drop");
  warn(!scenario.keep_reservations && workload.history->reservations.empty(), "the input has no reservations to drop");
}

}  // namespace unidle::replay
