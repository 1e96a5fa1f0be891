#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "scheduling/state.h"

namespace unidle::scheduling {

// What one cycle keeps for the jobs that could not start: whole nodes, from when each job is expected to begin.
// Where needs have terms, only the part of a node that the job will take is kept.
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
  [[nodiscard]] std::optional<Refusal> Objection(JobId job, Duration likely, std::uint32_t node,
                                                 const placement::Need& need);

 private:
  struct Kept : Hold {
    Trust trust = Trust::kLimits;
  };

  void Keep(JobId job, Trust trust);
  // For a gang whose members may share nodes. It is taken to be so many copies of its largest.
  void KeepShared(JobId job, Trust trust);
  void KeepNodes(JobId job, Trust trust, std::span<const placement::Ranked> chosen);
  // Leaves in `ends_` when the jobs on the node end, in order.
  void ListEnds(std::uint32_t node, Trust trust);
  // Adds when each further copy of the job's largest member fits the node, up to `most` of them.
  void AddPlaces(std::uint32_t node, JobId job, Trust trust, std::size_t most, std::vector<placement::Ranked>& places);
  // When the need fits the node, in milliseconds since the epoch.
  [[nodiscard]] double FreeAt(std::uint32_t node, const placement::Need& need, Trust trust);
  // Whether the need would still fit once the job that the node is kept for has begun there.
  bool FitsBeside(const Kept& hold, std::uint32_t node, const placement::Need& need);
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
