// Waste between jobs: free GPUs that waiting jobs could not have, and nodes that fail.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "advice/case.h"
#include "advice/fixes.h"
#include "base/amounts.h"

namespace unidle {
namespace {

// The free GPU-hours of one kind, node by node.
struct FreeCase {
  Case found;
  const Node* worst = nullptr;
  std::size_t nodes = 0;
  std::map<std::string, double> by_partition;

  FreeCase(const History& history, const Ledger& ledger, const std::function<double(const FreeTime&)>& hours_of,
           bool blame_nodes)
      : found(history, ledger) {
    std::pair<double, std::string_view> most;
    for (std::size_t i = 0; i < history.nodes.size(); ++i) {
      const Node& node = history.nodes[i];
      const double hours = hours_of(ledger.sweep.nodes[i]);
      if (hours <= 0) {
        continue;
      }
      ++nodes;
      found.AddNode(i, hours);
      if (blame_nodes) {
        found.Blame(node.partitions.empty() ? "node" : "partition",
                    node.partitions.empty() ? node.name : node.partitions[0], hours);
      }
      for (const Name partition : node.partitions) {
        by_partition[history.Text(partition)] += hours;
      }
      if (const std::pair rank(std::round(hours * 1e6), std::string_view(history.Text(node.name))); rank > most) {
        std::tie(most, worst) = std::pair(rank, &node);
      }
    }
  }

  // Measured against capacity, so that a nearly empty cluster's few seconds of queueing are not a finding.
  [[nodiscard]] bool IsMaterial(const Ledger& ledger) const {
    return found.IsMaterial() && found.gpu_hours() >= 0.01 * ledger.total.hours.buckets.Sum();
  }

  Finding& Add(std::vector<Finding>& findings, const char* id, const char* title, std::string_view what) const {
    Finding& finding = findings.emplace_back(found.Open(id, title));
    finding.evidence.push_back(
        {"nodes", static_cast<double>(nodes), fmt::format("{} had free GPUs {}.", Counted(nodes, "node"), what)});
    return finding;
  }
};

// A run is to blame by how far its share of the node's CPUs or memory exceeds its share of the GPUs.
double BlameStranding(const History& history, const Ledger& ledger, Case& stranded) {
  double on_cpu_jobs = 0;
  double total = 0;
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    const Run& run = history.runs[i];
    double blame = 0;
    for (std::uint32_t at = run.first_placement; at < run.first_placement + run.placement_count; ++at) {
      const Placement& part = history.placements[at];
      const Node& node = history.nodes[part.node];
      if (node.gpus == 0) {
        continue;
      }
      const double share =
          std::max(part.cpus / node.cpus.value_or(1e12), part.memory_mib / node.memory_mib.value_or(1e18));
      blame += ledger.sweep.stranded_during_placement[at] *
               std::clamp(share - ToGpus(part.gpus) / ToGpus(node.gpus), 0.0, 1.0);
    }
    if (blame > 1e-9) {
      stranded.Blame(i, blame);
    }
    total += blame;
    on_cpu_jobs += run.gpus == 0 ? blame : 0;
  }
  return total > 0 ? on_cpu_jobs / total : 0;
}

void FindUnusableGpus(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  FreeCase stranded(history, ledger, [](const FreeTime& free) { return free.buckets[Bucket::kStranded]; }, false);
  if (stranded.IsMaterial(ledger)) {
    const double cpu_jobs = BlameStranding(history, ledger, stranded.found);
    Finding& finding = stranded.Add(
        findings, "stranded_gpus", cpu_jobs >= 0.5 ? "CPU jobs stranding GPUs" : "GPUs stranded without CPUs or memory",
        "that a waiting job fitted, but for CPUs or memory");
    finding.evidence.push_back(
        {"cpu_job_percent", 100 * cpu_jobs, "Jobs with no GPU caused " + FormatPercent(cpu_jobs) + " of it."});
    finding.advice = "Keep some CPUs and memory for each GPU of a node.";
    const double cpus = CpusToKeepPerGpu(history, ledger);
    finding.fix = fixes::ReserveCpus(history, *stranded.worst, cpus >= 1 ? cpus : MedianCpusPerGpu(history, ledger));
  }
  const FreeCase fragmented(
      history, ledger, [](const FreeTime& free) { return free.buckets[Bucket::kFragmented]; }, true);
  if (fragmented.IsMaterial(ledger)) {
    Finding& finding = fragmented.Add(findings, "fragmentation", "Fragmentation",
                                      "that were too few or too scattered for any waiting job");
    if (const auto rate = ledger.RatesOf(0, ledger.timeline.size()).fragmentation) {
      finding.evidence.push_back({"fragmentation_percent", 100 * *rate,
                                  "A typical job could not use " + FormatPercent(*rate) + " of the free GPUs."});
    }
    finding.advice = "Pack small jobs onto nodes that are already in use, so that whole nodes stay free.";
    finding.fix = fixes::PackJobs(history);
  }
}

void FindSilos(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  const FreeCase silos(
      history, ledger, [](const FreeTime& free) { return free.held_back[HoldCause::kPartition]; }, true);
  if (!silos.IsMaterial(ledger)) {
    return;
  }
  std::pair<double, std::string> busy;
  for (const auto& [partition, hours] : ledger.sweep.kept_out_by_partition) {
    busy = std::max(busy, {hours, history.Text(partition)});
  }
  std::pair<double, std::string> idle;
  for (const auto& [partition, hours] : silos.by_partition) {
    idle = partition == busy.second ? idle : std::max(idle, {hours, partition});
  }
  Finding& finding = silos.Add(findings, "partition_imbalance", "One partition idle while another queues",
                               "that jobs waiting in another partition fitted");
  finding.evidence.push_back({"kept_out_gpu_hours", busy.first,
                              fmt::format("Most of it was wanted in {} and free in {}.", busy.second, idle.second)});
  finding.advice = "Let jobs use both partitions, or lend the idle nodes to jobs that can be preempted.";
  finding.fix = fixes::SharePartitions(busy.second, idle.second);
}

void FindOtherPolicies(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  const FreeCase quota(history, ledger, [](const FreeTime& free) { return free.held_back[HoldCause::kQuota]; }, true);
  if (quota.IsMaterial(ledger)) {
    Finding& finding =
        quota.Add(findings, "quota_limits", "Free GPUs behind quotas", "while jobs that fitted were over a quota");
    finding.advice = "Let work go past its quota when GPUs are free, on condition that it can be preempted.";
    finding.fix = fixes::LendQuota(history);
  }
  const FreeCase reserved(
      history, ledger, [](const FreeTime& free) { return free.held_back[HoldCause::kReservation]; }, true);
  if (reserved.IsMaterial(ledger)) {
    Finding& finding = reserved.Add(findings, "idle_reservations", "Reserved GPUs left empty",
                                    "under a reservation while jobs that fitted waited");
    finding.advice = "End reservations that stand empty, or make them smaller.";
    finding.fix = fixes::ReleaseReservations();
  }
  const FreeCase order(
      history, ledger,
      [](const FreeTime& free) { return free.held_back[HoldCause::kQueueOrder] + free.held_back[HoldCause::kUnknown]; },
      true);
  if (order.IsMaterial(ledger)) {
    Finding& finding = order.Add(findings, "queue_order", "Jobs waiting beside GPUs that fitted",
                                 "that a waiting job could have started on");
    finding.advice = "The GPUs were kept for a job further ahead, or by a limit that the input does not show.";
    finding.fix = fixes::ImproveBackfill(history);
  }
}

// A node keeps failing if it failed three times or more, and three times as often as the other nodes.
void FindFailingNodes(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  constexpr double kLeast = 3;
  std::map<std::string_view, double> counts;
  for (const Failure& failure : ledger.reliability.failures) {
    counts[history.Text(failure.node)] += 1;
  }
  const auto total = static_cast<double>(ledger.reliability.failures.size());
  const auto nodes = static_cast<double>(
      std::ranges::count_if(history.nodes, [](const Node& node) { return node.gpus > 0 || !node.listed; }));
  Case failing(history, ledger);
  std::vector<Evidence> evidence;
  std::pair<double, std::string> worst;
  for (const auto& [name, count] : counts) {
    const auto node = history.FindNode(history.names->Find(name));
    if (!node || count < kLeast || count < kLeast * (total - count) / std::max(nodes - 1, 1.0)) {
      continue;
    }
    const double down = ledger.has_capacity ? ledger.sweep.nodes[*node].buckets[Bucket::kDown] : 0;
    failing.AddNode(*node, down);
    failing.Blame("node", history.nodes[*node].name, std::max(down, 1e-9));
    evidence.push_back({"failures", count, fmt::format("{} failed {} times.", name, count)});
    worst = std::max(worst, {count, std::string(name)});
  }
  if (evidence.empty()) {
    return;
  }
  Finding& finding = findings.emplace_back(failing.Open("failing_nodes", "Nodes that keep failing"));
  if (!ledger.has_capacity || !history.knows.node_events) {
    finding.gpu_hours = finding.cost = std::nullopt;
  }
  std::ranges::stable_sort(evidence, std::greater(), &Evidence::value);
  evidence.resize(std::min<std::size_t>(evidence.size(), 5));
  finding.evidence = std::move(evidence);
  finding.advice = "Take the node out of service and test it before it ends more jobs. The size is its down time.";
  finding.fix = fixes::DrainNode(history, worst.second);
}

}  // namespace

void FindClusterWaste(const History& history, const Ledger& ledger, std::vector<Finding>& findings) {
  if (ledger.has_capacity) {
    FindUnusableGpus(history, ledger, findings);
    FindSilos(history, ledger, findings);
    FindOtherPolicies(history, ledger, findings);
  }
  FindFailingNodes(history, ledger, findings);
}

}  // namespace unidle
