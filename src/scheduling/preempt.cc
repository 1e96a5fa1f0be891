// The ways in which a waiting job may take the room of running ones.

#include <algorithm>

#include "scheduling/cycle.h"

namespace unidle::scheduling {
namespace {

using Entitlement = Queues::Entitlement;
using Purpose = Evictor::Purpose;

// A job stops others of its rank only if it has this many times as much at stake, so that they do not take turns.
constexpr double kMargin = 4;
// It first waits for this share of the checkpoint time that it would cost them.
constexpr double kWaitShare = 0.25;
// A failed attempt is repeated once the job has waited longer by one such part.
constexpr int kAttemptsPerDoubling = 8;
constexpr Duration kShortestTurn = std::chrono::minutes{15};
constexpr Duration kShortestPause = std::chrono::seconds{10};
constexpr std::size_t kMostDomains = 64;
constexpr std::size_t kLongSearch = 1000;
constexpr std::size_t kMostWastedProbes = 10'000;  // In one call.
constexpr Duration kShortestRest = std::chrono::seconds{2};
constexpr Duration kLongestRest = std::chrono::minutes{1};

}  // namespace

std::int64_t Cycle::GivenBy(QueueId giver, QueueId taker, std::span<const JobId> chosen) const {
  const Queues& queues = state_.queues();
  std::int64_t given = 0;
  for (const JobId other : chosen) {
    const bool same_side = queues.Fork(state_.RequestOf(other).queue, giver) != queues.Fork(giver, taker);
    given += same_side ? state_.MilliOf(other) : 0;
  }
  return given;
}

bool Cycle::Outranks(JobId job, JobId victim, std::span<const JobId> chosen) const {
  const Request& request = state_.RequestOf(job);
  const Request& other = state_.RequestOf(victim);
  const std::int64_t given = GivenBy(other.queue, request.queue, chosen) + state_.MilliOf(victim);
  return other.priority < request.priority && state_.queues().KeepsQuota(other.queue, given, request.queue);
}

// A quota is taken back from any priority, and a fair share only from those that are no higher. Fair shares keep
// shifting, so for them a job loses work only once, and with checkpoints runs twice as long before each further stop.
bool Cycle::MayReclaim(JobId job, JobId victim, std::span<const JobId> chosen, Entitlement by) const {
  const Request& request = state_.RequestOf(job);
  const Request& other = state_.RequestOf(victim);
  const Job& running = state_.job(victim);
  const bool rested =
      running.reclaims == 0 ||
      (other.checkpoint_cost && now_ - running.since >= kShortestTurn * (std::int64_t{1} << running.reclaims));
  return (by == Entitlement::kQuota || (other.priority <= request.priority && rested)) && state_.MilliOf(victim) > 0 &&
         state_.queues().MayReclaim(request.queue, state_.MilliOf(job), other.queue,
                                    GivenBy(other.queue, request.queue, chosen), by);
}

// Jobs under the same limit are stopped, wherever they run, until the job is within it.
bool Cycle::PreemptWithinLimit(JobId job, QueueId limited, const placement::Admit& admit) {
  const auto may_reclaim = [&](JobId victim, std::span<const JobId> chosen) {
    return MayReclaim(job, victim, chosen, Entitlement::kQuota) ||
           MayReclaim(job, victim, chosen, Entitlement::kFairShare);
  };
  const auto may_stop = [&](JobId victim, std::span<const JobId> chosen) {
    return Outranks(job, victim, chosen) || may_reclaim(victim, chosen);
  };
  if (limited == state_.RequestOf(job).queue &&
      state_.stoppable_by_priority_.begin()->first >= state_.RequestOf(job).priority) {
    return false;
  }
  std::set<std::tuple<int, double, JobId>> victims;
  for (std::uint32_t node = 0; node < state_.fleet().size(); ++node) {
    for (const auto& [other, seat] : state_.ResidentsOf(node)) {
      if (state_.job(other).stoppable && state_.MilliOf(other) > 0 &&
          state_.queues().Fork(state_.RequestOf(other).queue, limited) == limited && may_stop(other, {})) {
        victims.emplace(state_.RequestOf(other).priority, state_.job(other).stake, ~other);
      }
    }
  }
  plan_->Settle();
  Trial trial(state_, job, now_);
  StopCause cause = StopCause::kPriority;
  for (auto next = victims.begin(); next != victims.end() && CheckLimits(job); ++next) {
    if (const JobId victim = ~std::get<JobId>(*next); may_stop(victim, {}) && state_.MayDisturb(victim, {})) {
      cause = may_reclaim(victim, {}) ? StopCause::kReclaim : cause;
      trial.Evict(victim);
    }
  }
  if (CheckLimits(job) || !(trial.SeatAll(admit) || evictor_.MakeRoom(trial, job, Purpose::kRight, admit, may_stop))) {
    return false;
  }
  trial.SpareNeedless();
  trial.Commit(cause, decisions_);
  return true;
}

// The lowest priority that frees enough is the highest that is touched.
bool Cycle::PreemptForPriority(JobId job, const placement::Admit& admit) {
  const Request& request = state_.RequestOf(job);
  const std::map<int, std::int64_t>& running = state_.stoppable_by_priority_;
  for (auto next = running.begin(); next != running.end() && next->first < request.priority;) {
    const int highest = next->first;
    const auto may_stop = [&](JobId victim, std::span<const JobId> chosen) {
      return state_.RequestOf(victim).priority <= highest && Outranks(job, victim, chosen);
    };
    plan_->Settle();
    if (Trial trial(state_, job, now_); evictor_.MakeRoom(trial, job, Purpose::kRight, admit, may_stop)) {
      trial.Commit(StopCause::kPriority, decisions_);
      return true;
    }
    next = running.upper_bound(highest);
  }
  return false;
}

bool Cycle::Reclaim(JobId job, Entitlement by, const placement::Admit& admit) {
  if (state_.MilliOf(job) == 0 || !state_.queues().IsEntitled(state_.RequestOf(job).queue, state_.MilliOf(job), by)) {
    return false;
  }
  const auto may_stop = [&](JobId victim, std::span<const JobId> chosen) {
    return MayReclaim(job, victim, chosen, by);
  };
  plan_->Settle();
  Trial trial(state_, job, now_);
  if (!evictor_.MakeRoom(trial, job, Purpose::kRight, admit, may_stop)) {
    return false;
  }
  trial.Commit(StopCause::kReclaim, decisions_);
  return true;
}

// The room may come free by itself at any moment, so the job first waits for a part of what taking it would cost.
bool Cycle::IsWorthCheckpoints(JobId job, const Trial& trial) {
  double cost_s = 0;
  for (const JobId victim : trial.evicted()) {
    cost_s += state_.WeightOf(victim) * Seconds(*state_.RequestOf(victim).checkpoint_cost);
  }
  const Time worth_at =
      state_.job(job).since + DurationOf(kWaitShare * cost_s / state_.WeightOf(job)).value_or(Duration{});
  if (worth_at > now_) {
    worth_at_ = std::min(worth_at_, worth_at);
  }
  return worth_at <= now_;
}

bool Cycle::WillHaveRoom(JobId job, const placement::Admit& admit) {
  if (state_.leaving_ == 0) {
    return false;
  }
  plan_->Settle();
  Trial trial(state_, job, now_);
  return evictor_.MakeRoom(trial, job, Purpose::kRight, admit, [](JobId, std::span<const JobId>) { return false; });
}

bool Cycle::Consolidate(JobId job, const placement::Admit& admit) {
  const std::int64_t amount = state_.MilliOf(job);
  if (!state_.config().consolidate || state_.fleet().FreeMilli(placement::kEverywhere) < amount) {
    return false;
  }
  const auto may_stop = [&](JobId victim, std::span<const JobId>) {
    return state_.RequestOf(victim).priority <= state_.RequestOf(job).priority;
  };
  plan_->Settle();
  Trial trial(state_, job, now_);
  if (!evictor_.MakeRoom(trial, job, Purpose::kMove, admit, may_stop) || !IsWorthCheckpoints(job, trial)) {
    return false;
  }
  for (const JobId victim : trial.evicted()) {
    if (!trial.Move(AdmitFor(victim, state_.job(victim).expected_end - now_))) {
      return false;
    }
  }
  trial.Commit(StopCause::kMove, decisions_);
  return true;
}

bool Cycle::PreemptForOrder(Line& line, const placement::Admit& admit) {
  const JobId job = line.first();
  const Request& request = state_.RequestOf(job);
  const auto may_stop = [&](JobId victim, std::span<const JobId>) {
    const Request& other = state_.RequestOf(victim);
    return other.priority <= request.priority && other.queue == request.queue && !IsOverdue(victim);
  };
  const double budget = state_.StakeOf(job, state_.OutlookOf(line), now_) / kMargin;
  const Queues& queues = state_.queues();
  const std::int64_t held = queues.held(request.queue);
  plan_->Settle();
  Trial trial(state_, job, now_);
  if (!evictor_.MakeRoom(trial, job, Purpose::kOrder, admit, may_stop, budget) || !IsWorthCheckpoints(job, trial)) {
    return false;
  }
  // What would take its queue past its share could be reclaimed at once.
  if (!queues.is_flat() && queues.held(request.queue) + state_.MilliOf(job) > held &&
      !queues.IsEntitled(request.queue, state_.MilliOf(job), Entitlement::kFairShare)) {
    return false;
  }
  trial.Commit(StopCause::kOrder, decisions_);
  return true;
}

bool Cycle::Preempt(Line& line, const placement::Admit& admit) {
  const JobId job = line.first();
  if (Reclaim(job, Entitlement::kQuota, admit) || PreemptForPriority(job, admit) ||
      Reclaim(job, Entitlement::kFairShare, admit)) {
    return true;
  }
  const bool by_order = state_.config().order == Order::kUnidle;
  // Fair shares drift, so a job in a queue is also looked at again from time to time.
  if (!by_order && !state_.config().consolidate && state_.queues().is_flat()) {
    return false;
  }
  if (line.next_attempt <= now_) {
    worth_at_ = kDistantFuture;
    if (!WillHaveRoom(job, admit) && (Consolidate(job, admit) || (by_order && PreemptForOrder(line, admit)))) {
      return true;
    }
    const Duration pause = std::max(kShortestPause, (now_ - state_.job(job).since) / kAttemptsPerDoubling);
    line.next_attempt = std::min(worth_at_, now_ + pause);
  }
  ReviewBy(line.next_attempt);
  return false;
}

bool Cycle::PreemptUnlessResting(Line& line, const placement::Admit& admit) {
  if (line.rest_until > now_ || wasted_probes_ > kMostWastedProbes) {
    ReviewBy(std::max(line.rest_until, now_));
    return false;
  }
  const std::size_t before = evictor_.probes();
  if (PreemptInOneDomain(line, admit)) {
    return true;
  }
  if (const std::size_t probes = evictor_.probes() - before; probes > kLongSearch) {
    wasted_probes_ += probes;
    line.rest_until = now_ + std::clamp(state_.job(line.first()).WaitedBy(now_), kShortestRest, kLongestRest);
    ReviewBy(line.rest_until);
  }
  return false;
}

bool Cycle::PreemptInOneDomain(Line& line, const placement::Admit& admit) {
  const placement::Fleet& fleet = state_.fleet();
  const placement::Gang& gang = state_.GangOf(line.first());
  if (gang.level == 0 || gang.members.size() == 1) {
    return Preempt(line, admit);
  }
  const placement::Domains& domains = fleet.DomainsOf(gang);
  std::vector<std::pair<std::int64_t, std::uint32_t>> freest;
  for (std::uint32_t domain = 0; domain < domains.size(); ++domain) {
    std::int64_t milli = 0;
    for (const std::uint32_t node : domains[domain]) {
      milli += fleet.Reaches(gang.reach(), fleet[node].kind()) ? fleet.spec(node).gpus * placement::kWhole : 0;
    }
    if (milli >= gang.gpu_milli()) {
      freest.emplace_back(-fleet.FreeMilliOfDomain(gang, domain), domain);
    }
  }
  std::ranges::sort(freest);
  freest.resize(std::min(freest.size(), kMostDomains));
  const auto succeeds = [&](const auto& entry) {
    return Preempt(line, [&](std::uint32_t node, const placement::Need& need) {
      return std::ranges::binary_search(domains[entry.second], node) && admit(node, need);
    });
  };
  return std::ranges::any_of(freest, succeeds) || (!gang.confined && Preempt(line, admit));
}

}  // namespace unidle::scheduling
