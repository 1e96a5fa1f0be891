#pragma once

#include <functional>
#include <span>
#include <vector>

#include "placement/probe.h"
#include "scheduling/trial.h"

namespace unidle::scheduling {

// Finds the running jobs whose loss is least, and whose room a waiting job needs.
class Evictor {
 public:
  // Whether a job that has had its minimum run may be stopped, beside those `chosen` that are still running.
  using MayStop = std::function<bool(JobId victim, std::span<const JobId> chosen)>;

  // Why jobs are stopped. The last two are a matter of choice, so their search is cut short on a large cluster.
  enum class Purpose : std::uint8_t {
    kRight,  // A priority or a share: any job that can be preempted, by least stake.
    kOrder,  // Only jobs with checkpoints, by least stake.
    kMove,   // Only one-node jobs with checkpoints that are smaller than the need, by least GPU.
  };

  explicit Evictor(State& state) : state_(state) {}

  // Seats every member of the job in the trial. Fails if that takes jobs whose costs add up to more than `budget`.
  bool MakeRoom(Trial& trial, JobId job, Purpose purpose, const placement::Admit& admit, const MayStop& may_stop,
                double budget = placement::kUnfit);

  // How many nodes it has tried under their conditions, which is dear.
  [[nodiscard]] std::size_t probes() const { return probes_; }

 private:
  [[nodiscard]] double CostOf(JobId victim) const;
  [[nodiscard]] bool Serves(JobId victim, const placement::Need& need) const;
  [[nodiscard]] bool CanMove(const placement::Ranking& ranking, JobId job) const;
  // Leaves in `chosen_` the jobs to stop for the need to fit the node, and returns their costs.
  double Choose(std::uint32_t node, const placement::Need& need, const MayStop& may_stop);
  void Change(placement::Probe& probe, std::uint32_t node, JobId job,
              void (placement::Probe::*change)(const placement::Seat&));

  State& state_;
  Purpose purpose_ = Purpose::kRight;
  std::size_t probes_ = 0;
  std::vector<JobId> chosen_;
  std::vector<std::pair<double, JobId>> candidates_;  // Scratch, kept for its memory.
  placement::Machine machine_;
};

}  // namespace unidle::scheduling
