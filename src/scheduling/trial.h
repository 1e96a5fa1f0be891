#pragma once

#include <vector>

#include "scheduling/state.h"

namespace unidle::scheduling {

// Moves that make room for one waiting job. They are undone when the Trial ends, unless it was committed.
class Trial {
 public:
  Trial(State& state, JobId job, Time now) : state_(state), job_(job), now_(now) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  [[nodiscard]] const std::vector<JobId>& evicted() const { return evicted_; }
  [[nodiscard]] const std::vector<placement::Seat>& seats() const { return seats_; }

  void Evict(JobId victim);
  // For the waiting job: one member, or the whole gang wherever it fits.
  void Seat(std::uint32_t node, const placement::Need& need);
  bool SeatAll(const placement::Admit& admit);
  // Once the job is seated: puts back the evicted jobs whose room, and whose part of a limit, it does not need.
  void SpareNeedless();
  // Whether the job's seats meet their conditions, which may rest on a job that has been evicted.
  [[nodiscard]] bool IsUpheld() const;
  // Finds new seats for the next evicted job that has none.
  bool Move(const placement::Admit& admit);

  void Commit(StopCause cause, Decisions& decisions);

 private:
  void Remove(JobId victim);
  void Restore(JobId victim);
  bool AreFree(const std::vector<placement::Seat>& seats);

  State& state_;
  JobId job_;
  Time now_;
  std::vector<JobId> evicted_;
  std::vector<placement::Seat> seats_;
  std::vector<std::vector<placement::Seat>> moves_;  // For the first of `evicted_`.
};

}  // namespace unidle::scheduling
