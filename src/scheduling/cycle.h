#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "scheduling/evictor.h"
#include "scheduling/plan.h"

namespace unidle::scheduling {

// One call of Decide. cycle.cc goes through the waiting jobs, preempt.cc makes room for them, and elastic.cc hands out
// what is left.
class Cycle {
 public:
  Cycle(State& state, Time now) : state_(state), now_(now), evictor_(state) {}

  Decisions Run();

 private:
  // The first job of a line. The lowest key goes first.
  struct Turn {
    std::tuple<bool, int, std::uint32_t, bool, double, JobId> key;
    State::LineKey line;

    bool operator>(const Turn& other) const { return key > other.key; }
  };
  using Seats = std::vector<placement::Seat>;

  // False if it stopped jobs, after which every waiting job is looked at afresh.
  bool Pass();
  void Rank(std::vector<Turn>& turns);
  Turn TurnOf(const State::LineKey& key, Line& line);
  [[nodiscard]] bool IsOverdue(JobId job) const;
  [[nodiscard]] std::optional<Refusal> CheckLimits(JobId job) const;
  std::optional<Refusal> TryStart(Line& line);
  std::optional<Refusal> TryFreeRoom(JobId job, Duration likely);
  void KeepRoom(const Refusal& refusal);
  [[nodiscard]] placement::Admit AdmitFor(JobId job, Duration likely);
  void ReviewBy(Time time) { decisions_.review = std::min(decisions_.review, time); }

  bool Preempt(Line& line, const placement::Admit& admit);
  // Keeps hopeless jobs on a large cluster from taking all the time.
  bool PreemptUnlessResting(Line& line, const placement::Admit& admit);
  // For a gang that names a level; any other goes straight to Preempt.
  bool PreemptInOneDomain(Line& line, const placement::Admit& admit);
  // Whether the job may stop the victim, beside those `chosen` that are still running.
  [[nodiscard]] bool Outranks(JobId job, JobId victim, std::span<const JobId> chosen) const;
  [[nodiscard]] bool MayReclaim(JobId job, JobId victim, std::span<const JobId> chosen, Queues::Entitlement by) const;
  bool PreemptWithinLimit(JobId job, QueueId limited, const placement::Admit& admit);
  bool PreemptForPriority(JobId job, const placement::Admit& admit);
  bool Reclaim(JobId job, Queues::Entitlement by, const placement::Admit& admit);
  // Once the jobs that are leaving have left.
  bool WillHaveRoom(JobId job, const placement::Admit& admit);
  bool Consolidate(JobId job, const placement::Admit& admit);
  bool PreemptForOrder(Line& line, const placement::Admit& admit);
  // Whether the job has waited long enough to be worth these checkpoints; if not, it is tried again when it has.
  bool IsWorthCheckpoints(JobId job, const Trial& trial);
  [[nodiscard]] std::int64_t GivenBy(QueueId giver, QueueId taker, std::span<const JobId> chosen) const;

  void ReleaseExtras();
  void GrantExtras();
  void Grow(JobId job, const Seats& former);

  State& state_;
  Time now_;
  Duration overdue_{};
  Evictor evictor_;
  Decisions decisions_;
  std::optional<Plan> plan_;
  std::map<std::uint32_t, JobId> cap_waiter_;  // Who is first in line for a cap, and for a queue's limit.
  std::map<QueueId, JobId> queue_waiter_;
  std::map<QueueId, JobId> quota_waiter_;  // Among the jobs that cannot be preempted.
  // A gang that found no room finds none for a job that would stay longer. Rooms and plans only shrink in a pass.
  struct Failure {
    Refusal refusal;
    const Request* request = nullptr;
    Duration likely{};
  };
  std::unordered_map<GangId, Failure> failures_;
  std::size_t wasted_probes_ = 0;
  Time worth_at_ = kDistantFuture;
  std::map<JobId, Seats> former_extras_;
};

}  // namespace unidle::scheduling
