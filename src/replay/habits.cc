#include "replay/habits.h"

#include <algorithm>

#include "ledger/demand.h"

namespace unidle::replay {
namespace {

constexpr std::size_t kMostSampledStarts = 2000;

struct Change {
  Time time;
  int sign = 0;  // Of the room that is free.
  std::uint32_t placement = 0;
};

std::vector<std::vector<Span>> OutagesByNode(const History& history) {
  std::vector<std::vector<Span>> spans(history.nodes.size());
  for (const Outage& outage : history.outages) {
    if (const auto node = history.FindNode(outage.node)) {
      spans[*node].push_back(outage.span);
    }
  }
  return spans;
}

class Witness {
 public:
  explicit Witness(const History& history) : history_(history), groups_(history), down_(OutagesByNode(history)) {
    for (const Node& node : history.nodes) {
      free_.push_back(ToResources(node.gpus, node.cpus.value_or(1e9), node.memory_mib.value_or(1e12)));
    }
  }

  void Apply(const Placement& part, int sign) {
    const Resources amount = ToResources(part.gpus, part.cpus, part.memory_mib);
    Resources& free = free_[part.node];
    free = {free.gpus + sign * amount.gpus, free.millicpus + sign * amount.millicpus,
            free.memory_mib + sign * amount.memory_mib};
  }

  // 1 if the part went to the emptiest of the like nodes that it fitted, -1 if to the fullest, 0 if neither or both.
  [[nodiscard]] int Vote(const Placement& part, Time now) const {
    const Resources need = ToResources(part.gpus, part.cpus, part.memory_mib);
    bool emptiest = true;
    bool fullest = true;
    for (std::uint32_t node = 0; node < free_.size(); ++node) {
      const Resources& free = free_[node];
      if (groups_.of_node[node] == groups_.of_node[part.node] && free.gpus >= need.gpus &&
          free.millicpus >= need.millicpus && free.memory_mib >= need.memory_mib &&
          history_.nodes[node].lifetime.Contains(now) &&
          std::ranges::none_of(down_[node], [&](Span span) { return span.Contains(now); })) {
        emptiest &= free.gpus <= free_[part.node].gpus;
        fullest &= free.gpus >= free_[part.node].gpus;
      }
    }
    return static_cast<int>(emptiest) - static_cast<int>(fullest);
  }

 private:
  const History& history_;
  NodeGroups groups_;
  std::vector<Resources> free_;
  std::vector<std::vector<Span>> down_;
};

}  // namespace

placement::Policy RecordedPlacement(const Workload& workload) {
  const History& history = *workload.history;
  std::vector<Change> changes;
  for (const Task& task : workload.tasks) {
    const Run& run = workload.RunOf(task);
    for (std::uint32_t i = 0; i < run.placement_count && task.length > Duration{}; ++i) {
      changes.push_back({run.held().from, -1, run.first_placement + i});
      changes.push_back({run.held().to, 1, run.first_placement + i});
    }
  }
  std::ranges::sort(changes, {},
                    [](const Change& change) { return std::tuple(change.time, -change.sign, change.placement); });
  Witness witness(history);
  const std::size_t stride = changes.size() / 2 / kMostSampledStarts + 1;
  std::size_t starts = 0;
  int votes = 0;
  for (const Change& change : changes) {
    const Placement& part = history.placements[change.placement];
    if (change.sign < 0 && part.gpus > 0 && starts++ % stride == 0) {
      votes += witness.Vote(part, change.time);
    }
    witness.Apply(part, change.sign);
  }
  return votes > 0 ? placement::Policy::kSpread : placement::Policy::kTightest;
}

std::map<std::pair<Name, Time>, Time> Emptyings(const Workload& workload) {
  const History& history = *workload.history;
  std::map<std::pair<Name, Time>, Time> emptied;
  const std::vector<std::vector<Span>> outages = OutagesByNode(history);
  for (const Task& task : workload.tasks) {
    const Run& run = workload.RunOf(task);
    for (const Placement& part : history.PlacementsOf(run)) {
      for (const Span outage : outages[part.node]) {
        if (!run.held().Within(outage).empty()) {
          Time& time = emptied.try_emplace({history.nodes[part.node].name, outage.from}, outage.from).first->second;
          time = std::max(time, run.held().to);
        }
      }
    }
  }
  return emptied;
}

std::vector<Time> Announcements(const Workload& workload) {
  const History& history = *workload.history;
  std::vector<Time> announced(history.reservations.size(), kDistantPast);
  std::vector<std::vector<std::size_t>> on_node(announced.empty() ? 0 : history.nodes.size());
  for (std::size_t i = 0; i < announced.size(); ++i) {
    for (const std::uint32_t node : history.NodesOf(history.reservations[i])) {
      on_node[node].push_back(i);
    }
  }
  for (const Task& task : announced.empty() ? std::span<const Task>() : workload.tasks) {
    const Run& run = workload.RunOf(task);
    for (const Placement& part : history.PlacementsOf(run)) {
      for (const std::size_t i : on_node[part.node]) {
        const Reservation& reservation = history.reservations[i];
        if (run.reservation != reservation.name && *run.start < reservation.span.from &&
            *run.start + run.limit.value_or(task.length) > reservation.span.from) {
          announced[i] = std::max(announced[i], *run.start + Duration{1});
        }
      }
    }
  }
  return announced;
}

}  // namespace unidle::replay
