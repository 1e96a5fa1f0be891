#include "ledger/run_account.h"

#include <algorithm>

namespace unidle {
namespace {

// `gpus` is the part's share of the run, and `overcommitted` its hours beyond capacity.
Account AccountFor(const Run& run, const RunUsage* usage, std::uint32_t node, GpuUnits gpus, double hours_each,
                   double overcommitted) {
  Account account;
  const double hours = ToGpus(gpus) * hours_each;
  if (hours <= 0) {
    return account;
  }
  if (usage != nullptr) {
    for (const auto& [measured_node, buckets] : usage->by_node) {
      if (measured_node == node || node == RunUsage::kAnyNode) {
        account.buckets.Add(buckets);
      } else if (measured_node == RunUsage::kAnyNode) {
        account.buckets.Add(buckets, ToGpus(gpus) / ToGpus(run.gpus));
      }
    }
  }
  const double measured = usage == nullptr ? 0 : Measured(account.buckets);
  double unmeasured = std::max(hours - measured, 0.0);
  if (unmeasured < hours * 1e-9) {
    unmeasured = 0;
  }
  // Records do not say when a job was suspended. Telemetry has already seen that time as idle, where it covers it.
  if (run.suspended > Duration()) {
    account.suspended = hours * std::min(1.0, Hours(run.suspended) / Hours(run.held().length()));
    const double seen_idle = usage == nullptr || usage->from_mean ? 0 : account.buckets[Bucket::kIdle];
    const double unseen = std::clamp(account.suspended - seen_idle, 0.0, unmeasured);
    account.buckets[Bucket::kIdle] += unseen;
    unmeasured -= unseen;
    account.suspended = std::min(account.suspended, account.buckets[Bucket::kIdle]);
  }
  account.buckets[Bucket::kUnmeasured] = unmeasured;
  account.overcommitted = overcommitted < hours * 1e-6 ? 0 : std::min(overcommitted, hours);
  if (account.overcommitted > 0 || measured > hours) {
    const double factor = (hours - account.overcommitted) / std::max(hours, measured);
    for (double& amount : account.buckets.values) {
      amount *= factor;
    }
    account.suspended *= factor;
  }
  return account;
}

double At(const std::vector<double>& amounts, std::size_t index) { return index < amounts.size() ? amounts[index] : 0; }

}  // namespace

void SplitRun(const History& history, const Ledger& ledger, std::size_t run, std::vector<NodeAccount>& parts) {
  const Run& record = history.runs[run];
  const RunUsage* usage = ledger.usage.Of(run);
  const double hours = Hours(record.held().Within(ledger.bins.window()).length());
  const double unplaced_over = At(ledger.sweep.overcommitted_of_unplaced, run);
  parts.clear();
  if (record.placement_count == 0) {
    parts.push_back(
        {RunUsage::kAnyNode, AccountFor(record, usage, RunUsage::kAnyNode, record.gpus, hours, unplaced_over)});
  }
  for (std::uint32_t i = record.first_placement; i < record.first_placement + record.placement_count; ++i) {
    const Placement& part = history.placements[i];
    if (part.gpus == 0) {
      continue;
    }
    const double over = At(ledger.sweep.overcommitted_of_placement, i) +
                        (unplaced_over > 0 ? unplaced_over * ToGpus(part.gpus) / ToGpus(record.gpus) : 0);
    parts.push_back({part.node, AccountFor(record, usage, part.node, part.gpus, hours, over)});
  }
}

Account AccountOf(const History& history, const Ledger& ledger, std::size_t run) {
  std::vector<NodeAccount> parts;
  SplitRun(history, ledger, run, parts);
  Account total;
  for (const NodeAccount& part : parts) {
    total.Add(part.hours);
  }
  return total;
}

}  // namespace unidle
