#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "scheduling/state.h"

namespace unidle::scheduling {

// What one cycle keeps for the jobs that could not start: whole nodes, from when each job is expected to begin.
class Plan {
 public:
  // Whose word is taken for when jobs end.
  enum class Trust : std::uint8_t { kLimits, kRunTimes };

  Plan(State& state, Time now) : state_(state), now_(now) {}

  // Keeps nodes for the job, unless enough jobs that can use the same nodes have some. The search is put off until
  // another job could take them.
  void KeepFor(JobId job, Trust trust);
  // Keeps every node that the job could use, for as long as it waits.
  void BlockFor(JobId job);
  void Settle();

  // Why the job may not start on the node now, if it may not. `likely` is how long it will probably run.
  [[nodiscard]] std::optional<Refusal> Objection(JobId job, Duration likely, std::uint32_t node) const;

 private:
  struct Kept : Hold {
    Trust trust = Trust::kLimits;
  };

  void Keep(JobId job, Trust trust);
  // When the need fits the node, in milliseconds since the epoch.
  [[nodiscard]] double FreeAt(std::uint32_t node, const placement::Need& need, Trust trust);
  // The first time from then on at which no hold is in the job's way.
  [[nodiscard]] Time ClearAt(std::uint32_t node, JobId job, Time from) const;

  State& state_;
  Time now_;
  std::vector<std::pair<JobId, Trust>> pending_;
  std::map<placement::ReachId, std::size_t> kept_jobs_;
  std::unordered_map<std::uint32_t, std::vector<Kept>> kept_;  // By node.
  std::vector<JobId> blocker_;                                 // By kind of node.
  placement::Machine machine_;                                 // Scratch, kept for its memory.
  std::vector<std::pair<Time, Resident>> ends_;
};

}  // namespace unidle::scheduling
