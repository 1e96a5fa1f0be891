#include "replay/workload.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "replay/habits.h"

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

}  // namespace

const Node* RecordedNodeOf(const Workload& workload, const Run& run) {
  if (run.gpus == 0 || run.placement_count == 0) {
    return nullptr;
  }
  const Node& node = workload.history->nodes[workload.history->PlacementsOf(run)[0].node];
  return node.cards.empty() || node.cards[0].model == Name::kNone ? nullptr : &node;
}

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
  workload.emptied = Emptyings(workload);
  workload.announced = Announcements(workload);
  return workload;
}

}  // namespace unidle::replay
