#pragma once

#include <functional>
#include <span>
#include <vector>

#include "scheduling/trial.h"

namespace unidle::scheduling {

// Finds the running jobs whose loss is least, and whose room a waiting job needs.
class Evictor {
 public:
  // Whether a job that has had its minimum run may be stopped, beside those `chosen` that are still running.
  using MayStop = std::function<bool(JobId victim, std::span<const JobId> chosen)>;

  explicit Evictor(State& state) : state_(state) {}

  // Seats every member of the job in the trial. Fails if that takes jobs whose stakes add up to more than `budget`.
  bool MakeRoom(Trial& trial, JobId job, const placement::Admit& admit, const MayStop& may_stop, double budget);

 private:
  // Leaves in `chosen_` the jobs to stop for the need to fit the node, and returns their stakes.
  double Choose(std::uint32_t node, const placement::Need& need, const MayStop& may_stop);
  void Change(std::uint32_t node, JobId job, void (placement::Machine::*change)(const placement::Seat&));

  State& state_;
  std::vector<JobId> chosen_;
  std::vector<std::pair<double, JobId>> candidates_;  // Scratch, kept for its memory.
  placement::Machine machine_;
};

}  // namespace unidle::scheduling
