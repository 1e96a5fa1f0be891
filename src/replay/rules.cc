#include "replay/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/amounts.h"
#include "base/escape.h"
#include "ledger/eligibility.h"

namespace unidle::replay {
namespace {

using scheduling::kRootQueue;
using scheduling::Order;
using scheduling::QueueId;

constexpr Duration kShortestRequeuedRun = std::chrono::minutes{10};

std::int64_t Kilobytes(double gigabytes) { return std::llrint(gigabytes * 1e6); }

scheduling::Config ConfigOf(const Workload& workload, const Scenario& scenario) {
  const bool ours = scenario.policy == Order::kUnidle;
  const Preemption preemption = scenario.preemption();
  scheduling::Config config{
      .order = scenario.policy,
      .placement = PlacementOf(workload, scenario),
      .reservations =
          ours ? scheduling::kUnidleReservations : static_cast<std::size_t>(scenario.backfill_depth.value_or(1)),
      .min_run = scenario.min_run.value_or(preemption == Preemption::kRequeue ? kShortestRequeuedRun : Duration{}),
      .consolidate = scenario.consolidate.value_or(ours && preemption == Preemption::kCheckpoint),
      .reclaims = preemption != Preemption::kNever};
  config.half_life = scenario.half_life.value_or(config.half_life);
  return config;
}

}  // namespace

placement::Policy PlacementOf(const Workload& workload, const Scenario& scenario) {
  return scenario.placement.value_or(scenario.policy == Order::kUnidle ? placement::Policy::kUnidle
                                                                       : workload.recorded_placement);
}

QueueId Rules::AddQueue(const scheduling::QueueSpec& spec, std::string name) {
  config_.queues.push_back(spec);
  queue_names_.resize(config_.queues.size());
  queue_names_.back() = std::move(name);
  return static_cast<QueueId>(config_.queues.size() - 1);
}

std::uint32_t Rules::AddCap(scheduling::Cap cap, std::string name) {
  config_.caps.push_back(cap);
  cap_names_.push_back(std::move(name));
  return static_cast<std::uint32_t>(cap_names_.size() - 1);
}

Status Rules::AddQueues(Notes& notes) {
  std::map<std::string_view, QueueId> ids{{"", kRootQueue}};
  std::set<std::string_view> parents;
  for (const QueueRule& rule : scenario_->queues) {
    ids[rule.name] = AddQueue(rule.SpecUnder(ids.at(rule.parent)), rule.name);
    parents.insert(rule.parent);
  }
  for (const QueueRule& rule : scenario_->queues) {
    if (parents.contains(rule.name)) {
      continue;
    }
    for (const std::string& member : rule.members.empty() ? std::vector{rule.name} : rule.members) {
      if (const Name name = site_->frame.names->Find(member); name != Name::kNone) {
        queue_of_member_[name] = ids[rule.name];
      } else if (rule.name != "default") {
        notes.Warn("name_unmatched", "the scenario names accounts, users, partitions or QOS that no job has", member);
      }
    }
  }
  if (!scenario_->queues.empty()) {
    default_queue_ = ids.contains("default") && !parents.contains("default") ? ids["default"] : AddQueue({}, "default");
  }
  std::vector<std::int64_t> promised(config_.queues.size());
  for (std::size_t i = promised.size() - 1; i > 0; --i) {
    promised[config_.queues[i].parent] += config_.queues[i].quota.value_or(promised[i]);
  }
  std::int64_t gpus = 0;
  for (const placement::MachineSpec& spec : site_->specs) {
    gpus += spec.gpus;
  }
  if (promised[kRootQueue] > gpus * placement::kWhole) {
    return InputError(fmt::format("the queues' quotas add up to {} GPUs, and the cluster has {}",
                                  FormatAmount(static_cast<double>(promised[kRootQueue]) / placement::kWhole), gpus));
  }
  return {};
}

void Rules::AddQuotaCaps(const Run& run) {
  const std::vector<Quota>& quotas = site_->frame.quotas;
  for (std::size_t i = 0; i < quotas.size(); ++i) {
    const std::optional<Name> owner = OwnerUnder(quotas[i], run);
    for (const auto& [on_gpus, amount] : {std::pair(true, quotas[i].gpus), std::pair(false, quotas[i].jobs)}) {
      if (owner && amount && !quota_caps_.contains({i, *owner, on_gpus})) {
        quota_caps_[{i, *owner, on_gpus}] = AddCap({*amount}, "its QOS allows");
      }
    }
  }
}

Result<Rules> Rules::Make(const Workload& workload, const Site& site, const Scenario& scenario, Notes& notes) {
  Rules rules(workload, site, scenario);
  rules.config_ = ConfigOf(workload, scenario);
  UNIDLE_TRY(rules.AddQueues(notes));
  for (const auto& [name, priority] : scenario.priorities) {
    if (const auto* kind = std::ranges::find(kKindNames, name); kind != kKindNames.end()) {
      rules.priority_of_kind_[static_cast<Kind>(kind - kKindNames.begin())] = priority;
    } else if (site.frame.names->Find(name) == Name::kNone) {
      notes.Warn("name_unmatched", "the scenario names accounts, users, partitions or QOS that no job has", name);
    }
    rules.priority_of_[site.frame.names->Find(name)] = priority;
  }
  rules.priority_of_.erase(Name::kNone);
  if (scenario.storage.reserved) {
    rules.storage_cap_ = rules.AddCap({Kilobytes(*scenario.storage.capacity), true}, "the storage can deliver");
  }
  if (scenario.network.reserved) {
    rules.network_cap_ = rules.AddCap({Kilobytes(*scenario.network.capacity), true}, "the network can carry");
  }
  bool any_sharer = false;
  for (const Task& task : workload.tasks) {
    const Run& run = workload.RunOf(task);
    rules.AddQuotaCaps(run);
    const std::pair key(rules.ListedQueueOf(run), rules.SharerOf(run));
    any_sharer |= key.second != Name::kNone;
    if (scenario.fair_share != FairShare::kNone && !rules.queue_of_sharer_.contains(key)) {
      rules.queue_of_sharer_[key] = rules.AddQueue({key.first}, "");
    }
  }
  if (scenario.fair_share != FairShare::kNone && !any_sharer) {
    return InputError("fair_share has nothing to go by: the jobs have no such column");
  }
  return rules;
}

QueueId Rules::ListedQueueOf(const Run& run) const {
  for (const Name name : {run.user, run.account, run.qos, run.partition}) {
    if (const auto found = queue_of_member_.find(name); found != queue_of_member_.end()) {
      return found->second;
    }
  }
  return default_queue_;
}

Name Rules::SharerOf(const Run& run) const {
  return scenario_->fair_share == FairShare::kUser ? run.user : run.account;
}

int Rules::PriorityOf(const Run& run) const {
  for (const Name name : {run.qos, run.partition, run.account, run.user}) {
    if (const auto found = priority_of_.find(name); found != priority_of_.end()) {
      return found->second;
    }
  }
  const auto found = priority_of_kind_.find(run.kind);
  return found == priority_of_kind_.end() ? 0 : found->second;
}

scheduling::Request Rules::RequestFor(const Task& task, GpuUnits gpus, Flows flows) const {
  const Run& run = workload_->RunOf(task);
  const Scenario& scenario = *scenario_;
  scheduling::Request request{.limit = run.limit ? run.limit : scenario.time_limit,
                              .priority = PriorityOf(run),
                              .queue = ListedQueueOf(run),
                              .reservation = static_cast<std::uint32_t>(run.reservation),
                              .preemptible = scenario.preemption() != Preemption::kNever && IsBatch(run)};
  if (scenario.tight_limits) {
    const Duration tight = std::chrono::ceil<std::chrono::minutes>(task.length * *scenario.tight_limits);
    request.limit = std::min(request.limit.value_or(tight), tight);
  }
  if (scenario.fair_share != FairShare::kNone) {
    request.queue = queue_of_sharer_.at({request.queue, SharerOf(run)});
  }
  if (scenario.policy == Order::kUnidle) {
    request.user = static_cast<std::uint32_t>(run.user);
    request.family = task.family;
  }
  if (request.preemptible && scenario.preemption() == Preemption::kCheckpoint) {
    request.checkpoint_cost = scenario.checkpoint_cost;
  }
  const std::vector<Quota>& quotas = site_->frame.quotas;
  for (std::size_t i = 0; i < quotas.size(); ++i) {
    const std::optional<Name> owner = OwnerUnder(quotas[i], run);
    // A job that ran though it was larger than the limit shows that the limit was not in force for it.
    if (owner && quotas[i].gpus && gpus > 0 && gpus <= *quotas[i].gpus) {
      request.charges.push_back({quota_caps_.at({i, *owner, true}), gpus});
    }
    if (owner && quotas[i].jobs > 0) {
      request.charges.push_back({quota_caps_.at({i, *owner, false}), 1});
    }
  }
  if (scenario.storage.reserved && flows.storage > 0) {
    request.charges.push_back({storage_cap_, Kilobytes(flows.storage)});
  }
  if (scenario.network.reserved && flows.network > 0) {
    request.charges.push_back({network_cap_, Kilobytes(flows.network)});
  }
  return request;
}

std::string Rules::Phrase(const scheduling::Refusal& refusal) const {
  using scheduling::Reason;
  if (refusal.reason == Reason::kCap) {
    return "it needs more than " + cap_names_[refusal.subject];
  }
  if (refusal.reason == Reason::kQueueLimit) {
    return "it is larger than the limit of queue " + Quoted(queue_names_[refusal.subject]);
  }
  if (refusal.reason == Reason::kQueueQuota) {
    return "it cannot be preempted, and is larger than the quota of queue " + Quoted(queue_names_[refusal.subject]);
  }
  return "no nodes of its partition and GPU model could hold it";
}

}  // namespace unidle::replay
