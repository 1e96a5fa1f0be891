#include "replay/levers.h"
#include "report/json_values.h"
#include "report/simulation_report.h"

namespace unidle {
namespace {

using json::Number;
using json::Out;
using replay::Verdict;

Out GroupsOf(const std::vector<std::pair<std::string, replay::Delays>>& groups) {
  Out list = Out::array();
  for (const auto& [name, delays] : groups) {
    list.push_back({{"name", name}});
    list.back().update(json::DelaysOf(delays));
  }
  return list;
}

Out AccountOf(const Account& account) {
  return {{"capacity", Number(account.buckets.Sum())},
          {"allocated", Number(account.allocated())},
          {"buckets", json::BucketsOf(account.buckets, true)}};
}

Out EventsOf(const replay::Incidents& incidents) {
  const auto& [priority, reclaim, order, moves] = incidents.stops;
  return {{"preemptions", priority + reclaim + order},
          {"preemptions_by_cause", {{"priority", priority}, {"reclaim", reclaim}, {"order", order}}},
          {"moves", moves},
          {"resizes", incidents.resizes},
          {"idle_reclaims", incidents.idle_reclaims},
          {"shared_jobs", incidents.shared_jobs},
          {"model_changes", incidents.model_changes},
          {"node_failures", incidents.node_failures},
          {"spot_interruptions", incidents.spot_interruptions},
          {"runs_lost", incidents.runs_lost},
          {"serving_starts", incidents.serving_starts},
          {"mean_serving_start_s",
           json::NumberIf(incidents.serving_starts > 0,
                          Seconds(incidents.serving_start_time) / static_cast<double>(incidents.serving_starts))}};
}

Out VerdictOf(const Verdict& verdict, const Simulation& simulation) {
  Out settings = Out::object();
  for (const auto& [key, value] : verdict.scenario.settings) {
    settings[key] = value;
    if (const replay::Lever* lever = replay::FindLever(key); lever != nullptr && !lever->former.empty()) {
      settings[std::string(lever->former)] = value;
    }
  }
  Out pools = simulation.size_for_delay ? Out::array() : Out(nullptr);
  for (const replay::PoolSize& pool : verdict.pools) {
    pools.push_back({{"name", json::TextIf(pool.name)}, {"nodes", pool.nodes}, {"gpus", Number(pool.gpus)}});
  }
  Out unrun = Out::array();
  for (const replay::NamedUnrun& job : verdict.unrun) {
    unrun.push_back({{"id", job.job}, {"gpus", Number(job.gpus)}, {"cause", job.cause}});
  }
  Out cost = {{"currency", simulation.currency}, {"assumed", verdict.prices_assumed}};
  cost.update(AccountOf(verdict.ledger.cost));
  const replay::Incidents& incidents = verdict.incidents;
  return {{"name", verdict.scenario.name},
          {"policy", NameOf(verdict.scenario.policy)},
          {"placement", NameOf(verdict.placement)},
          {"settings", settings},
          {"nodes", verdict.nodes},
          {"gpus", Number(verdict.gpus)},
          {"pools", pools},
          {"jobs_done_in_window", verdict.done_in_window},
          {"last_finish", verdict.delays.jobs > 0 ? Out(FormatIso(verdict.last_finish)) : Out(nullptr)},
          {"not_run", unrun},
          {"delay", json::DelaysOf(verdict.delays)},
          {"delay_by_size", GroupsOf(verdict.by_size)},
          {"delay_by_partition", GroupsOf(verdict.by_partition)},
          {"cpu_job_mean_delay_s", Number(verdict.cpu_job_delay_s)},
          {"events", EventsOf(incidents)},
          {"whole_replay_gpu_hours",
           {{"allocated", Number(incidents.allocated)},
            {"lost_work", Number(incidents.lost_work)},
            {"checkpoints", Number(incidents.checkpoints)},
            {"slowdown", Number(incidents.slowdown)},
            {"cold_starts", Number(incidents.cold_starts)}}},
          {"gpu_hours", AccountOf(verdict.ledger.hours)},
          {"cost", cost}};
}

}  // namespace

std::string JsonReport(const Simulation& simulation) {
  Out out = {{"schema", 1},
             {"kind", "simulate"},
             {"synthetic", simulation.synthetic},
             {"window", json::WindowOf(simulation.window)},
             {"jobs", simulation.jobs},
             {"size_for_delay_s", json::NumberIf(static_cast<bool>(simulation.size_for_delay),
                                                 Seconds(simulation.size_for_delay.value_or({})))},
             {"fidelity", json::FidelityOf(simulation.verdicts[0].fidelity)},
             {"scenarios", Out::array()}};
  for (const Verdict& verdict : simulation.verdicts) {
    out["scenarios"].push_back(VerdictOf(verdict, simulation));
  }
  json::AddNotes(simulation.notes, out);
  return json::Dump(out);
}

}  // namespace unidle
