#include "advice/remedies.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "advice/case.h"
#include "advice/fixes.h"
#include "base/escape.h"
#include "base/plural.h"
#include "base/text.h"
#include "model/host_list.h"

namespace unidle {
namespace {

using replay::Scenario;
using Found = std::expected<Remedy, std::string>;

constexpr Duration kIdleAllowed = std::chrono::hours{1};
constexpr double kLimitOverRunTime = 2;
constexpr std::size_t kMostNamed = 50;

Remedy Reclaim(const History& history, bool interactive) {
  const char* who = interactive ? "interactive jobs" : "other jobs that would do no more work";
  return {fmt::format("reclaim {} after an idle hour", who),
          {fixes::Reclaim(history, interactive)},
          [interactive](Scenario& scenario) {
            if (!std::exchange(scenario.reclaim_idle, kIdleAllowed)) {
              scenario.reclaim_scope = {false, false, false};
            }
            (interactive ? scenario.reclaim_scope.interactive : scenario.reclaim_scope.others) = true;
          }};
}

Remedy Save(const Finding& finding, std::size_t runs, std::string change, float replay::Saving::* hours) {
  return {std::move(change), {}, [&finding, runs, hours](Scenario& scenario) {
            scenario.savings.resize(runs);
            for (const auto& [run, saved] : finding.by_run) {
              scenario.savings[run].*hours += saved;
            }
          }};
}

// slurm.conf has no way to quote, so a name that could be read as anything else is not written.
std::string ForConf(const std::string& name, const char* placeholder) {
  const auto is_plain = [](char c) { return IsLetter(c) || IsDigit(c) || std::string_view("-_.").contains(c); };
  return std::ranges::all_of(name, is_plain) ? name : placeholder;
}

std::string GpuNodes(const History& history) {
  std::vector<std::string> names;
  for (const Node& node : history.nodes) {
    if (node.listed && node.gpus > 0) {
      names.push_back(ForConf(history.Text(node.name), "NODE"));
    }
  }
  return names.empty() ? "GPU_NODES" : CompressHostList(names);
}

Remedy Pool(const Audited& audited) {
  const History& history = audited.history;
  Remedy remedy{"let GPU jobs use every partition", {}, [](Scenario& s) { s.shared_pool = true; }};
  for (const Group& group : audited.ledger.By(Dimension::kPartition)) {
    if (group.runs > 0 && !group.name.empty() && !group.name.contains(',') && remedy.settings.size() < kMostNamed) {
      remedy.settings.push_back(fmt::format("PartitionName={} Nodes={}  # in slurm.conf",
                                            ForConf(group.name, "PARTITION"), GpuNodes(history)));
    }
  }
  return remedy;
}

// A QOS or a reservation is often named after its owner.
std::string Shown(const History& history, Name name, bool anonymize) { return anonymize ? "NAME" : history.Text(name); }

Remedy DropQuotas(const History& history, bool anonymize) {
  std::set<std::string> lines;
  for (const Quota& quota : history.quotas) {
    const auto scope = static_cast<std::size_t>(quota.scope);
    const std::string tres = "gres/gpu" + (quota.model == Name::kNone ? "" : ":" + history.Text(quota.model));
    const std::string command = "sacctmgr modify qos " + ForShell(Shown(history, quota.qos, anonymize)) + " set ";
    if (quota.gpus) {
      lines.insert(
          command +
          ForShell(fmt::format("{}={}=-1", std::array{"MaxTRESPerUser", "MaxTRESPerAccount", "GrpTRES"}[scope], tres)));
    }
    if (quota.jobs) {
      lines.insert(command + std::array{"MaxJobsPerUser", "MaxJobsPerAccount", "GrpJobs"}[scope] + "=-1");
    }
  }
  return {"lift the QOS limits", {lines.begin(), lines.end()}, [](Scenario& s) { s.keep_quotas = false; }};
}

Remedy DropReservations(const History& history, bool anonymize) {
  std::set<std::string> lines;
  for (const Reservation& reservation : history.reservations) {
    if (lines.size() < kMostNamed) {
      lines.insert("scontrol delete " + ForShell("ReservationName=" + Shown(history, reservation.name, anonymize)));
    }
  }
  return {
      "do without the reservations", {lines.begin(), lines.end()}, [](Scenario& s) { s.keep_reservations = false; }};
}

Found KeepCpus(const Audited& audited) {
  const History& history = audited.history;
  const double cpus = CpusToKeepPerGpu(history, audited.ledger);
  if (cpus < 1) {
    return std::unexpected("some jobs with no GPU need nearly all of a GPU node's CPUs");
  }
  return Remedy{
      "keep " + Plural(cpus, "CPU") + " for each free GPU",
      {fmt::format("NodeName={} RestrictedCoresPerGPU={:.0f}  # in slurm.conf, from 24.05", GpuNodes(history), cpus),
       "# each GPU needs Cores= in gres.conf first, and with hyperthreads this counts cores"},
      [cpus](Scenario& s) { s.cpus_kept_per_gpu = cpus; }};
}

// What an operator can change.
std::optional<Found> SiteRemedy(const Finding& finding, const Audited& audited, const replay::Workload& workload,
                                bool anonymize) {
  const History& history = audited.history;
  const std::string& id = finding.id;
  if (id == "idle_interactive" || id == "idle_jobs" ||
      (id == "unused_gpus" && history.scheduler == Scheduler::kSlurm)) {
    return Reclaim(history, id == "idle_interactive");
  }
  if (id == "partition_imbalance") {
    return Pool(audited);
  }
  if (id == "stranded_gpus") {
    return KeepCpus(audited);
  }
  if (id == "fragmentation" && history.scheduler != Scheduler::kSlurm) {
    return Remedy{"place jobs by unidle's policy", {}, [](Scenario& s) { s.placement = placement::Policy::kUnidle; }};
  }
  if (id == "fragmentation" && workload.recorded_placement == placement::Policy::kTightest) {
    return std::unexpected("most jobs already went to nodes that were in use, and slurm.conf can do no more");
  }
  if (id == "fragmentation") {
    return Remedy{"put each job on the fullest node that it fits", fixes::FillNodesInTurn(),
                  [](Scenario& s) { s.placement = placement::Policy::kTightest; }};
  }
  if (id == "quota_limits") {
    return history.quotas.empty() ? std::unexpected("the input does not list the quotas")
                                  : Found(DropQuotas(history, anonymize));
  }
  if (id == "idle_reservations") {
    return history.reservations.empty() ? std::unexpected("the input does not list the reservations")
                                        : Found(DropReservations(history, anonymize));
  }
  return std::nullopt;
}

// What takes another scheduler, or a change to the jobs.
std::optional<Remedy> OtherRemedy(const Finding& finding, std::size_t runs) {
  const std::string& id = finding.id;
  if (id == "queue_order") {
    return Remedy{"order the queue by unidle's policy", {}, [](Scenario& s) { s.policy = scheduling::Order::kUnidle; }};
  }
  if (id == "time_limits") {
    return Remedy{"ask for at most twice the run time", {}, [](Scenario& s) { s.tight_limits = kLimitOverRunTime; }};
  }
  if (id == "low_utilization" || id == "oversized_gpu") {
    return Remedy{"share under-used GPUs through MPS", {}, [](Scenario& s) { s.sharing = replay::Sharing::kMps; }};
  }
  if (id == "unused_gpus") {
    return Save(finding, runs, "ask only for the GPUs that are used", &replay::Saving::unused_hours);
  }
  if (id == "data_loading" || id == "periodic_stalls") {
    return Save(finding, runs, id == "data_loading" ? "never wait for data" : "never pause for a checkpoint",
                &replay::Saving::stall_hours);
  }
  if (id == "cold_starts") {
    return Remedy{
        "restore services in a minute", {}, [](Scenario& s) { s.restore = Duration{std::chrono::minutes{1}}; }};
  }
  return std::nullopt;
}

}  // namespace

Found RemedyFor(const Finding& finding, const Audited& audited, const replay::Workload& workload, bool anonymize) {
  const bool slurm = audited.history.scheduler == Scheduler::kSlurm;
  if (std::optional<Found> remedy = SiteRemedy(finding, audited, workload, anonymize)) {
    if (*remedy && !slurm) {
      (*remedy)->settings.clear();
    }
    return *remedy;
  }
  const std::optional<Remedy> remedy = OtherRemedy(finding, audited.history.runs.size());
  if (!remedy) {
    return std::unexpected("the input does not show what the jobs would have done under the fix");
  }
  return slurm ? std::unexpected(
                     "gains count only what slurm.conf, QOS settings and reclaim alone are sure to bring about")
               : Found(*remedy);
}

}  // namespace unidle
