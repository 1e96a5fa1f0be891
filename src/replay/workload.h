#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ledger/usage.h"
#include "placement/rater.h"

namespace unidle::replay {

// A recorded run, as work to be done again.
struct Task {
  std::uint32_t run = 0;
  std::uint32_t family = 0;  // Of one user's jobs whose names differ only in digits; 0 where there is no name or user.
  Time arrival;
  Duration length{};
};

// What a history asks of a cluster. It points into the history and its usage.
struct Workload {
  const History* history = nullptr;
  const Usage* usage = nullptr;
  Span window;
  std::vector<Task> tasks;  // By arrival.
  placement::Policy recorded_placement = placement::Policy::kTightest;
  std::vector<Time> announced;  // By reservation: the earliest time at which the scheduler can have known of it.
  std::map<std::pair<Name, Time>, Time> emptied;  // By node and the start of its outage: when its last job had left.

  [[nodiscard]] const Run& RunOf(const Task& task) const { return history->runs[task.run]; }
};

// The first node of a GPU job, where it and its model are known.
const Node* RecordedNodeOf(const Workload& workload, const Run& run);

// Fails if the history has no jobs that can be replayed. Warns of those that it leaves out.
Result<Workload> MakeWorkload(const History& history, const Usage& usage, Span window, Notes& notes);

}  // namespace unidle::replay
