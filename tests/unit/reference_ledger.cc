#include "reference_ledger.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace unidle::reference {
namespace {

struct Free {
  int gpus;
  int cpus;
  int memory_gib;
  std::string model;
  std::string partition;

  auto operator<=>(const Free&) const = default;
};

enum class Pass : std::uint8_t { kOwnPartition, kAnyPartition, kGpusOnly };

// Puts each job on the first nodes that fit, and returns the GPUs so taken.
int TryJobs(std::vector<const Job*>& waiting, std::vector<Free>& nodes, Pass pass) {
  int taken = 0;
  std::vector<const Job*> left;
  for (const Job* job : waiting) {
    const int cpus = pass == Pass::kGpusOnly ? 0 : job->cpus;
    const int memory = pass == Pass::kGpusOnly ? 0 : job->memory_gib;
    std::vector<Free*> chosen;
    for (Free& node : nodes) {
      const bool allowed = (job->model.empty() || job->model == node.model) &&
                           (pass != Pass::kOwnPartition || job->partition == node.partition);
      if (allowed && node.gpus >= job->gpus && node.cpus >= cpus && node.memory_gib >= memory &&
          std::ssize(chosen) < job->node_count) {
        chosen.push_back(&node);
      }
    }
    if (std::ssize(chosen) < job->node_count) {
      left.push_back(job);
      continue;
    }
    for (Free* node : chosen) {
      node->gpus -= job->gpus;
      node->cpus -= cpus;
      node->memory_gib -= memory;
      taken += job->gpus;
    }
  }
  waiting = left;
  return taken;
}

void ExplainFree(const Cluster& cluster, int second, std::vector<Free> nodes, Ledger& ledger) {
  std::vector<const Job*> waiting;
  for (const Job& job : cluster.jobs) {
    if (job.gpus > 0 && job.eligible <= second && second < job.start.value_or(cluster.seconds)) {
      waiting.push_back(&job);
    }
  }
  const auto size = [](const Job* job) {
    return std::tuple(job->gpus, job->node_count, job->model, job->cpus, job->memory_gib, job->partition);
  };
  std::ranges::sort(waiting, std::greater(), size);
  std::ranges::sort(nodes);
  ledger.gpu_seconds[Bucket::kHeldBack] += TryJobs(waiting, nodes, Pass::kOwnPartition);
  const int elsewhere = TryJobs(waiting, nodes, Pass::kAnyPartition);
  ledger.gpu_seconds[Bucket::kHeldBack] += elsewhere;
  ledger.held_by_partition += elsewhere;
  ledger.gpu_seconds[Bucket::kStranded] += TryJobs(waiting, nodes, Pass::kGpusOnly);

  std::map<std::string, int> free;
  std::map<std::string, int> asked;
  for (const Free& node : nodes) {
    free[node.model] += node.gpus;
  }
  for (const Job* job : waiting) {
    asked[job->model] += job->gpus * job->node_count;
  }
  int rest = 0;
  for (const auto& [model, gpus] : free) {
    ledger.gpu_seconds[Bucket::kFragmented] += std::min(gpus, asked[model]);
    rest += gpus - std::min(gpus, asked[model]);
  }
  ledger.gpu_seconds[Bucket::kFragmented] += std::min(rest, asked[""]);
  ledger.gpu_seconds[Bucket::kNoDemand] += rest - std::min(rest, asked[""]);
}

void AccountForCard(const Job& job, const Trace& trace, Buckets& buckets) {
  const int start = job.start.value_or(0);
  const auto percent = [&](int second) { return second < trace.change ? trace.before : trace.after; };
  for (int second = start; second < job.end; ++second) {
    const bool all_quiet = percent(start) < 5 && percent(job.end - 1) < 5;
    const int stretch =
        second < trace.change ? std::min(trace.change, job.end) - start : job.end - std::max(trace.change, start);
    const bool idle = all_quiet || (percent(second) < 5 && stretch >= 15 * 60);
    const double kernel = percent(second) / 100.0;
    const double sm = std::min(kernel, trace.sm / 100.0);
    buckets[Bucket::kWorking] += sm;
    buckets[Bucket::kUnderfilled] += kernel - sm;
    buckets[idle ? Bucket::kIdle : Bucket::kStalled] += 1 - kernel;
  }
}

}  // namespace

Ledger Account(const Cluster& cluster) {
  Ledger ledger;
  for (int second = 0; second < cluster.seconds; ++second) {
    std::vector<Free> up;
    for (std::size_t index = 0; index < cluster.nodes.size(); ++index) {
      const Node& node = cluster.nodes[index];
      Free free{node.gpus, node.cpus, node.memory_gib, node.model, node.partition};
      for (const Job& job : cluster.jobs) {
        if (!job.start || second < *job.start || second >= job.end || std::ranges::count(job.nodes, index) == 0) {
          continue;
        }
        free.gpus -= job.gpus;
        free.cpus -= job.cpus;
        free.memory_gib -= job.memory_gib;
      }
      if (node.down_from <= second && second < node.down_to) {
        ledger.gpu_seconds[Bucket::kDown] += free.gpus;
      } else {
        up.push_back(free);
      }
    }
    ExplainFree(cluster, second, up, ledger);
  }
  for (const Job& job : cluster.jobs) {
    if (job.start && job.traces.empty()) {
      ledger.gpu_seconds[Bucket::kUnmeasured] += job.gpus * job.node_count * (job.end - *job.start);
    }
    for (const Trace& trace : job.traces) {
      AccountForCard(job, trace, ledger.gpu_seconds);
    }
  }
  return ledger;
}

}  // namespace unidle::reference
