#include "ledger/reliability.h"

#include <algorithm>
#include <set>

namespace unidle {
namespace {

constexpr Duration kSameFault = std::chrono::hours{1};

// A run on several nodes does not say which one failed; it counts only if nothing else marks one of them.
void AddFailedRuns(const History& history, std::vector<Failure>& signs) {
  std::set<std::pair<Name, Time>> marked;
  for (const Failure& sign : signs) {
    marked.emplace(sign.node, sign.time);
  }
  std::vector<const Run*> spread;
  for (const Run& run : history.runs) {
    if (!run.node_failed || !run.end || run.gpus == 0) {
      continue;
    }
    Name node = run.detail ? run.detail->failed_node : Name::kNone;
    if (node == Name::kNone && run.placement_count == 1) {
      node = history.nodes[history.PlacementsOf(run)[0].node].name;
    }
    if (node == Name::kNone) {
      spread.push_back(&run);
    } else {
      signs.push_back({node, *run.end});
      marked.emplace(node, *run.end);
    }
  }
  for (const Run* run : spread) {
    const bool explained = std::ranges::any_of(history.PlacementsOf(*run), [&](const Placement& part) {
      const Name node = history.nodes[part.node].name;
      return marked.lower_bound({node, *run->end - kSameFault}) != marked.upper_bound({node, *run->end + kSameFault});
    });
    if (!explained) {
      signs.push_back({Name::kNone, *run->end});
    }
  }
}

bool HasErrorCounters(const History& history) {
  return history.telemetry && std::ranges::any_of(history.telemetry->devices(), [](const Device& device) {
           return device.tracks[static_cast<std::size_t>(Metric::kXid)] ||
                  device.tracks[static_cast<std::size_t>(Metric::kEccErrors)];
         });
}

}  // namespace

std::int64_t Reliability::Count(FailureCause cause) const {
  return std::ranges::count(failures, cause, &Failure::cause);
}

Reliability MeasureReliability(const History& history, Span window) {
  Reliability reliability;
  if (history.snapshot || !history.knows.dates) {
    return reliability;
  }
  std::vector<Failure> signs = history.failures;
  // Events also cover the nodes that have no GPUs.
  std::erase_if(signs, [&](const Failure& sign) {
    const auto node = history.FindNode(sign.node);
    return !node || (history.nodes[*node].listed && history.nodes[*node].gpus == 0);
  });
  AddFailedRuns(history, signs);
  reliability.known = !signs.empty() || history.knows.node_events || HasErrorCounters(history) ||
                      (history.scheduler == Scheduler::kSlurm && std::ranges::any_of(history.runs, [](const Run& run) {
                         return run.outcome != Outcome::kUnknown;
                       }));
  std::ranges::sort(signs, {}, [&](const Failure& sign) { return std::tie(history.Text(sign.node), sign.time); });
  const Failure* previous = nullptr;
  for (const Failure& sign : signs) {
    if (previous != nullptr && previous->node == sign.node && sign.time - previous->time <= kSameFault) {
      reliability.failures.back().cause = std::max(reliability.failures.back().cause, sign.cause);
    } else {
      reliability.failures.push_back(sign);
    }
    previous = &sign;
  }
  std::erase_if(reliability.failures,
                [&](const Failure& failure) { return failure.time < window.from || failure.time > window.to; });
  if (reliability.failures.empty()) {
    return reliability;
  }

  const auto count = static_cast<double>(reliability.failures.size());
  double node_hours = 0;
  for (const Node& node : history.nodes) {
    node_hours += node.gpus > 0 ? Hours(node.lifetime.Within(window).length()) : 0;
  }
  reliability.cluster_mttf_hours = Hours(window.length()) / count;
  if (node_hours > 0) {
    reliability.node_mttf_hours = node_hours / count;
  }
  return reliability;
}

}  // namespace unidle
