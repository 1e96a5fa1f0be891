#include "replay/scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/escape.h"

namespace unidle::replay {
namespace {

std::optional<std::string> FindQueueFault(const std::vector<QueueRule>& queues) {
  std::map<std::string_view, const QueueRule*> earlier;
  std::map<std::string_view, double> promised;
  std::map<std::string_view, std::string_view> queue_of;
  for (const QueueRule& queue : queues) {
    const std::string name = "queue " + Quoted(queue.name);
    if (!queue.parent.empty() && !earlier.contains(queue.parent)) {
      return fmt::format("{} has the parent {}, which is not listed before it", name, Quoted(queue.parent));
    }
    if (!earlier.emplace(queue.name, &queue).second) {
      return name + " is listed twice";
    }
    if (queue.quota && queue.limit && *queue.quota > *queue.limit) {
      return name + " has a quota above its limit";
    }
    for (const std::string& member : queue.members) {
      if (const auto [entry, is_new] = queue_of.emplace(member, queue.name); !is_new && entry->second != queue.name) {
        return fmt::format("{} is a member of both {} and {}", Quoted(member), Quoted(entry->second), name);
      }
    }
    if (queue.parent.empty()) {
      continue;
    }
    const QueueRule& parent = *earlier[queue.parent];
    if (!parent.members.empty()) {
      return fmt::format("queue {} has both members and queues under it", Quoted(parent.name));
    }
    promised[parent.name] += queue.quota.value_or(0);
    if (promised[parent.name] > parent.quota.value_or(parent.limit.value_or(1e18)) + 1e-6) {
      return fmt::format("the quotas under queue {} add up to more than it has", Quoted(parent.name));
    }
  }
  return std::nullopt;
}

}  // namespace

Status Check(const Scenario& scenario) {
  const Scenario& s = scenario;
  const bool loses_nodes = s.node_mttf || s.faults || s.spot_nodes;
  const bool periodic = s.checkpoint_interval || s.best_interval;
  const auto incomplete = [](const Bandwidth& b) {
    return b.capacity.has_value() != b.per_gpu.has_value() || (b.reserved && !b.capacity);
  };
  const auto faults = std::to_array<std::pair<bool, std::string_view>>({
      {s.whole_nodes && s.composable, "whole_nodes and composable exclude each other"},
      {s.whole_nodes && s.sharing != Sharing::kNone, "whole_nodes and share exclude each other"},
      {s.whole_nodes && s.cpus_kept_per_gpu, "whole_nodes leaves no free GPU for reserve_cpus to keep CPUs for"},
      {s.composable && !s.rack_size, "composable needs rack_size"},
      {s.composable && loses_nodes, "composable racks have no nodes to lose to node_mttf, faults or spot_nodes"},
      {incomplete(s.storage), "storage_bandwidth and storage_per_gpu are needed together"},
      {incomplete(s.network), "network_bandwidth and network_per_gpu are needed together"},
      {s.cache_gb.has_value() != s.dataset_gb.has_value(), "data_cache and dataset_size are needed together"},
      {s.cache_gb && !s.storage.capacity, "data_cache needs storage_bandwidth and storage_per_gpu"},
      {s.cache_gb && s.dataset_gb > s.cache_gb, "data_cache is smaller than dataset_size"},
      {s.preemption() == Preemption::kCheckpoint && !s.checkpoint_cost, "preempt: checkpoint needs checkpoint_cost"},
      {s.consolidate == true && s.preemption() != Preemption::kCheckpoint,
       "consolidate moves jobs, which needs checkpoint_cost and preemption by checkpoint"},
      {periodic && !s.checkpoint_cost, "checkpoint_every needs checkpoint_cost"},
      {s.best_interval && !loses_nodes, "checkpoint_every: auto needs node_mttf, faults or spot_nodes"},
      {s.repair_time && !s.node_mttf, "repair_time needs node_mttf"},
      {s.spot_nodes.has_value() != static_cast<bool>(s.spot_lifetime),
       "spot_nodes and spot_lifetime are needed together"},
      {!s.spot_nodes && (s.spot_price_share || s.spot_return || s.spot_notice),
       "spot_price, spot_return and spot_notice need spot_nodes"},
      {s.restore && s.cold_start && s.restore > s.cold_start, "restore takes longer than cold_start"},
      {s.job_memory_share && s.sharing == Sharing::kNone, "job_memory needs share"},
      {s.half_life && s.queues.empty() && s.fair_share == FairShare::kNone, "half_life needs fair_share or queues"},
  });
  const auto* fault = std::ranges::find(faults, true, &std::pair<bool, std::string_view>::first);
  const std::optional<std::string> cause =
      fault != faults.end() ? std::string(fault->second) : FindQueueFault(s.queues);
  return cause ? InputError(fmt::format("scenario {}: {}", Quoted(s.name), *cause)) : Status();
}

}  // namespace unidle::replay
