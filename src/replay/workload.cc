#include "replay/workload.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "ledger/demand.h"
#include "model/host_list.h"

namespace unidle::replay {
namespace {

void NameFamilies(Workload& workload) {
  std::map<std::pair<Name, Name>, std::uint32_t> by_name;
  std::map<std::pair<Name, std::string>, std::uint32_t> by_stem;
  for (Task& task : workload.tasks) {
    const Run& run = workload.RunOf(task);
    const Name owner = run.user == Name::kNone ? run.account : run.user;
    if (owner == Name::kNone && run.name == Name::kNone) {
      continue;
    }
    const auto [entry, is_new] = by_name.try_emplace({owner, run.name});
    if (is_new) {
      std::string stem = workload.history->Text(run.name);
      std::erase_if(stem, IsDigit);
      entry->second = by_stem.try_emplace({owner, stem}, by_stem.size() + 1).first->second;
    }
    task.family = entry->second;
  }
}

// Of the jobs that could have gone either to an empty node or to a like one in use, did most open the empty one?
placement::Policy RecordedPlacement(const Workload& workload) {
  const History& history = *workload.history;
  std::vector<std::tuple<Time, GpuUnits, std::uint32_t>> changes;
  for (const Task& task : workload.tasks) {
    const Run& run = workload.RunOf(task);
    for (const Placement& part : history.PlacementsOf(run)) {
      if (part.gpus > 0 && task.length > Duration{}) {
        changes.emplace_back(run.held().from, part.gpus, part.node);
        changes.emplace_back(run.held().to, -part.gpus, part.node);
      }
    }
  }
  std::ranges::sort(changes);
  const NodeGroups groups(history);
  struct Free {
    std::int64_t empty = 0;
    std::map<GpuUnits, std::int64_t> partly;
  };
  std::vector<Free> free(groups.example.size());
  std::vector<GpuUnits> used(history.nodes.size());
  const auto count = [&](std::uint32_t node, int sign) {
    Free& group = free[groups.of_node[node]];
    const GpuUnits left = history.nodes[node].gpus - used[node];
    if (used[node] == 0) {
      group.empty += sign;
    } else if ((group.partly[left] += sign) == 0) {
      group.partly.erase(left);
    }
  };
  for (std::uint32_t node = 0; node < history.nodes.size(); ++node) {
    count(node, 1);
  }
  std::int64_t opened_less_joined = 0;
  for (const auto& [time, gpus, node] : changes) {
    const Free& group = free[groups.of_node[node]];
    if (gpus > 0 && group.empty > 0 && group.partly.lower_bound(gpus) != group.partly.end()) {
      opened_less_joined += used[node] == 0 ? 1 : -1;
    }
    count(node, -1);
    used[node] += gpus;
    count(node, 1);
  }
  return opened_less_joined > 0 ? placement::Policy::kSpread : placement::Policy::kTightest;
}

// Exports do not say when a reservation was made, but it was after any other job began whose limit reached into it.
std::vector<Time> Announcements(const Workload& workload) {
  const History& history = *workload.history;
  std::vector<Time> announced(history.reservations.size(), kDistantPast);
  std::vector<std::vector<std::size_t>> on_node(announced.empty() ? 0 : history.nodes.size());
  for (std::size_t i = 0; i < announced.size(); ++i) {
    for (const std::string& host :
         ExpandHostList(history.Text(history.reservations[i].nodes)).value_or(std::vector<std::string>())) {
      if (const auto node = history.FindNode(history.names->Find(host))) {
        on_node[*node].push_back(i);
      }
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

}  // namespace

Result<Workload> MakeWorkload(const History& history, const Usage& usage, Span window, Notes& notes) {
  if (!history.knows.dates) {
    return InputError("some jobs have a duration and no time, so there is no order to replay them in");
  }
  Workload workload{&history, &usage, window};
  for (std::uint32_t i = 0; i < history.runs.size(); ++i) {
    const Run& run = history.runs[i];
    if (!run.start) {
      if (run.gpus > 0 && !run.waiting().Within(window).empty()) {
        notes.Warn("never_started", "jobs that never started have no run time, so they are not replayed",
                   DisplayId(run));
      }
      continue;
    }
    const Time end = run.end.value_or(std::max(window.to, *run.start));
    // A job that was there before the window comes when the window opens, or when it really started if that is sooner.
    const Time arrival =
        std::min(*run.start, std::max(run.eligible.value_or(run.submit.value_or(*run.start)), window.from));
    if ((end <= window.from && *run.start < window.from) || arrival > window.to || (run.gpus == 0 && run.cpus == 0)) {
      continue;
    }
    if (run.gpus > 0 && (!run.end || run.outcome == Outcome::kRunning)) {
      notes.Warn("still_running", "jobs that were still running are replayed for as long as they had run",
                 DisplayId(run));
    }
    workload.tasks.push_back({i, 0, arrival, std::max(end - *run.start - run.suspended, Duration{})});
  }
  if (std::ranges::none_of(workload.tasks, [&](const Task& task) { return workload.RunOf(task).gpus > 0; })) {
    return InputError("the input has no job that ran on a GPU in the window, so there is nothing to replay");
  }
  // Schedulers break ties by job number, and a number that is longer is larger.
  std::ranges::sort(workload.tasks, [&](const Task& a, const Task& b) {
    const auto tie_break = [&](const Task& task) {
      const Run& run = workload.RunOf(task);
      return std::tuple(run.unnamed ? run.raw_id : run.id.size(), std::string_view(run.id), task.run);
    };
    return a.arrival != b.arrival ? a.arrival < b.arrival : tie_break(a) < tie_break(b);
  });
  NameFamilies(workload);
  workload.recorded_placement = RecordedPlacement(workload);
  workload.announced = Announcements(workload);
  return workload;
}

}  // namespace unidle::replay
