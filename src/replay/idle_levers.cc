#include "replay/idle_levers.h"

#include <algorithm>

namespace unidle::replay {

void WarnOfIdleLevers(const Workload& workload, const Site& site, const Scenario& scenario, const Incidents& incidents,
                      Notes& notes) {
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
  warn(!scenario.keep_quotas && workload.history->quotas.empty(), "the input has no quotas to drop");
  warn(!scenario.keep_reservations && workload.history->reservations.empty(), "the input has no reservations to drop");
}

}  // namespace unidle::replay
