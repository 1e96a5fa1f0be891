#include "scheduling/cycle.h"

#include <algorithm>

#include "placement/shortage.h"
#include "scheduling/decide.h"

namespace unidle::scheduling {
namespace {

// Under Order::kUnidle, a job that has waited this long goes before all that have waited less, and nodes are kept for
// it on the word of limits alone. So it starts, whatever the run times learnt say.
constexpr Duration kOverdue = std::chrono::days{1};
// On an overloaded cluster, where every job would be overdue, it takes this many times the usual wait.
constexpr double kOverdueUsualWaits = 8;

}  // namespace

bool Cycle::IsOverdue(JobId job) const {
  return state_.config().order == Order::kUnidle && state_.job(job).WaitedBy(now_) >= overdue_;
}

Cycle::Turn Cycle::TurnOf(const State::LineKey& key, Line& line) {
  const auto [since, job] = *line.jobs.begin();
  const Request& request = state_.RequestOf(job);
  double standing = EpochSeconds(since);
  if (state_.config().order == Order::kUnidle && !IsOverdue(job)) {
    standing = -state_.StakeOf(job, state_.OutlookOf(line), now_) / state_.gangs_[request.gang].footprint;
  }
  if (request.first) {
    return {{false, INT32_MIN, 0, false, EpochSeconds(since), job}, key};
  }
  const Queues& queues = state_.queues();
  return {{!queues.IsUnderQuota(request.queue), -request.priority, IsOverdue(job) ? 0 : queues.RankOf(request.queue),
           !IsOverdue(job), standing, job},
          key};
}

void Cycle::Rank(std::vector<Turn>& turns) {
  if (!state_.queues().is_flat()) {
    state_.queues_.Share(state_.capacity_.value_or(state_.fleet().open_milli()), now_);
    for (Turn& turn : turns) {
      turn = TurnOf(turn.line, state_.lines_.at(turn.line));
    }
  }
  std::ranges::make_heap(turns, std::greater());
}

std::optional<Refusal> Cycle::CheckLimits(JobId job) const {
  const Request& request = state_.RequestOf(job);
  const Queues& queues = state_.queues();
  const auto behind = [&](const std::map<QueueId, JobId>& waiters) -> std::optional<Refusal> {
    for (const auto& [queue, waiter] : waiters) {
      if (state_.MilliOf(job) > 0 && queues.Fork(queue, request.queue) == queue) {
        return Refusal{job, Reason::kBehind, waiter};
      }
    }
    return std::nullopt;
  };
  if (const auto refusal = behind(queue_waiter_)) {
    return refusal;
  }
  for (const Charge& charge : request.charges) {
    if (charge.amount > state_.cap_left_[charge.cap] || cap_waiter_.contains(charge.cap)) {
      return Refusal{job, Reason::kCap, charge.cap};
    }
  }
  if (const auto queue = queues.PastLimit(request.queue, state_.MilliOf(job))) {
    return Refusal{job, Reason::kQueueLimit, *queue};
  }
  if (state_.config().reclaims && !request.preemptible) {
    if (const auto refusal = behind(quota_waiter_)) {
      return refusal;
    }
    if (const auto queue = queues.PastQuota(request.queue, state_.MilliOf(job))) {
      return Refusal{job, Reason::kQueueQuota, *queue};
    }
  }
  return std::nullopt;
}

placement::Admit Cycle::AdmitFor(JobId job, Duration likely) {
  return [this, job, likely](std::uint32_t node, const placement::Need& need) {
    return !plan_->Objection(job, likely, node, need);
  };
}

std::optional<Refusal> Cycle::TryFreeRoom(JobId job, Duration likely) {
  const placement::Gang& gang = state_.GangOf(job);
  const Request& request = state_.RequestOf(job);
  Refusal refusal{job};
  if (state_.fleet().FreeMilli(gang.reach()) < state_.MilliOf(job) - gang.uncarded_milli) {
    return refusal;
  }
  if (const auto found = failures_.find(request.gang); found != failures_.end()) {
    const auto& [known, other, other_likely] = found->second;
    const bool no_easier = request.reservation == other->reservation && request.queue == other->queue &&
                           request.priority == other->priority && request.checkpoint_cost == other->checkpoint_cost &&
                           likely >= other_likely &&
                           (request.limit == other->limit || (other->limit && request.limit > other->limit));
    if (known.reason == Reason::kNoRoom || no_easier) {
      return Refusal{job, known.reason, known.subject};
    }
  }
  plan_->Settle();
  const placement::Admit admit = [&](std::uint32_t node, const placement::Need& need) {
    const std::optional<Refusal> objection = plan_->Objection(job, likely, node, need);
    refusal = objection.value_or(refusal);
    return !objection;
  };
  Seats seats;
  if (!state_.placer_.Place(state_.fleet_, gang, admit, seats)) {
    failures_[request.gang] = {refusal, &request, likely};
    return refusal;
  }
  state_.Begin(job, std::move(seats), now_);
  decisions_.starts.push_back(job);
  return std::nullopt;
}

std::optional<Refusal> Cycle::TryStart(Line& line) {
  const JobId job = line.first();
  const Duration likely = state_.config().order == Order::kUnidle ? state_.OutlookOf(line).likely : Duration{};
  const bool any_stoppable = !state_.stoppable_by_priority_.empty() && !state_.RequestOf(job).meek;
  if (const std::optional<Refusal> limited = CheckLimits(job)) {
    const bool may_preempt = any_stoppable && limited->reason == Reason::kQueueLimit;
    return may_preempt && PreemptWithinLimit(job, limited->subject, AdmitFor(job, likely)) ? std::nullopt : limited;
  }
  const std::optional<Refusal> refusal = TryFreeRoom(job, likely);
  return refusal && any_stoppable && PreemptUnlessResting(line, AdmitFor(job, likely)) ? std::nullopt : refusal;
}

void Cycle::KeepRoom(const Refusal& refusal) {
  const Config& config = state_.config();
  const JobId job = refusal.job;
  // Nothing is kept for a job whose nodes are down, since they may never come back.
  if (state_.fleet().has_closed() && !CouldFitOpenNodes(state_.fleet(), state_.GangOf(job))) {
    return;
  }
  // As in Slurm, backfill lets later jobs pass one that is at a cap.
  const bool insists = config.order == Order::kFifo || IsOverdue(job);
  switch (refusal.reason) {
    case Reason::kCap:
      if (insists || config.caps[refusal.subject].in_order) {
        cap_waiter_.try_emplace(refusal.subject, job);
      }
      return;
    case Reason::kQueueLimit:
    case Reason::kQueueQuota:
      if (config.order != Order::kUnidle || insists) {
        (refusal.reason == Reason::kQueueLimit ? queue_waiter_ : quota_waiter_).try_emplace(refusal.subject, job);
      }
      return;
    case Reason::kBehind:
      if (CheckLimits(job)) {
        return;
      }
      break;
    case Reason::kNoRoom:
    case Reason::kReserved:
      break;
  }
  if (config.order == Order::kFifo) {
    plan_->BlockFor(job);
  } else if (config.order == Order::kBackfill || insists) {
    plan_->KeepFor(job, Plan::Trust::kLimits);
  } else {
    plan_->KeepFor(job, Plan::Trust::kRunTimes);
  }
}

bool Cycle::Pass() {
  plan_.emplace(state_, now_);
  decisions_.refusals.clear();
  cap_waiter_.clear();
  queue_waiter_.clear();
  quota_waiter_.clear();
  failures_.clear();
  std::vector<Turn> turns;
  turns.reserve(state_.lines_.size());
  for (auto& [key, line] : state_.lines_) {
    turns.push_back(TurnOf(key, line));
  }
  Rank(turns);
  const std::size_t stops = decisions_.stops.size();
  while (!turns.empty()) {
    std::ranges::pop_heap(turns, std::greater());
    const State::LineKey key = turns.back().line;
    turns.pop_back();
    if (const std::optional<Refusal> refusal = TryStart(state_.lines_.at(key))) {
      decisions_.refusals.push_back(*refusal);
      KeepRoom(*refusal);
      continue;
    }
    if (decisions_.stops.size() > stops) {
      return false;
    }
    if (const auto line = state_.lines_.find(key); line != state_.lines_.end()) {
      turns.push_back(TurnOf(key, line->second));
      std::ranges::push_heap(turns, std::greater());
    }
    if (!state_.queues().is_flat()) {
      Rank(turns);
    }
  }
  return true;
}

Decisions Cycle::Run() {
  state_.Advance(now_);
  overdue_ =
      std::max(kOverdue, DurationOf(3600 * kOverdueUsualWaits * state_.lessons_.usual_wait_h).value_or(kOverdue));
  ReleaseExtras();
  while (!Pass()) {
  }
  GrantExtras();
  if ((state_.has_waiting() || !state_.elastic().empty()) && !state_.reservation_edges_.empty()) {
    ReviewBy(*state_.reservation_edges_.begin());
  }
  // A job that ends its minimum run may be one that a waiting job can stop.
  const bool ranks_differ = !state_.queues().is_flat() || state_.priorities_.size() > 1;
  if (state_.has_waiting() && state_.any_preemptible_ && !state_.checks_.empty() &&
      (ranks_differ || state_.stoppable_by_priority_.empty())) {
    ReviewBy(state_.checks_.top().first);
  }
  return std::move(decisions_);
}

Decisions Decide(State& state, Time now) { return Cycle(state, now).Run(); }

}  // namespace unidle::scheduling
