#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "replay/site.h"
#include "replay/workload.h"
#include "scheduling/decisions.h"

namespace unidle::replay {

// What became of one task.
struct Fate {
  Maybe<Time> first_start;
  Maybe<Time> finish;  // Absent for a job that could not be run.
  Duration delay{};    // Its waits, and the time that it ran beyond its work.
};

struct Unrun {
  std::uint32_t task = 0;
  std::string cause;
};

struct Incidents {
  std::array<std::int64_t, 4> stops{};  // By scheduling::StopCause.
  std::int64_t resizes = 0;
  std::int64_t node_failures = 0;
  std::int64_t spot_interruptions = 0;
  std::int64_t runs_lost = 0;  // To those two.
  std::int64_t idle_reclaims = 0;
  std::int64_t shared_jobs = 0;
  std::int64_t model_changes = 0;  // Jobs that started on another GPU model than they really did.
  std::int64_t serving_starts = 0;
  Duration serving_start_time{};

  // GPU-hours of the whole replay, inside the window or not.
  double allocated = 0;
  double allocated_for_window = 0;  // The part that is for work recorded inside the window.
  double lost_work = 0;
  double checkpoints = 0;  // And restarts.
  double slowdown = 0;
  double cold_starts = 0;
};

struct Replayed {
  History history;
  Usage usage;
  std::vector<Fate> fates;  // By task.
  std::vector<Unrun> unrun;
  Incidents incidents;
  bool cut_short = false;
};

struct ReplayOptions {
  bool record = true;  // Otherwise the history stays without runs.
  // The replay is cut short once GPU jobs have waited this long in all.
  Duration most_waiting = Duration::max();
};

// Runs the workload on the site until every job has ended. The scheduler learns a job's length only when it ends.
Result<Replayed> Replay(const Workload& workload, const Site& site, const Scenario& scenario,
                        const ReplayOptions& options, Notes& notes);

}  // namespace unidle::replay
