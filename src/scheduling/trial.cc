#include "scheduling/trial.h"

#include <algorithm>
#include <utility>

namespace unidle::scheduling {

Trial::~Trial() {
  for (const std::vector<placement::Seat>& seats : moves_) {
    for (const placement::Seat& seat : seats) {
      state_.fleet_.Give(seat);
    }
  }
  for (const placement::Seat& seat : seats_) {
    state_.fleet_.Give(seat);
  }
  for (const JobId victim : evicted_) {
    Restore(victim);
  }
}

void Trial::Restore(JobId victim) {
  for (const placement::Seat& seat : state_.job(victim).seats) {
    state_.fleet_.Take(seat);
  }
  state_.Book(victim, 1, now_);
  std::erase(state_.stopped_, victim);
}

bool Trial::AreFree(const std::vector<placement::Seat>& seats) {
  std::size_t taken = 0;
  for (; taken < seats.size() && state_.fleet().IsFree(seats[taken]); ++taken) {
    state_.fleet_.Take(seats[taken]);
  }
  for (const placement::Seat& seat : std::span(seats).first(taken)) {
    state_.fleet_.Give(seat);
  }
  return taken == seats.size();
}

void Trial::SpareNeedless() {
  const QueueId queue = state_.RequestOf(job_).queue;
  for (std::size_t i = evicted_.size(); i-- > 0;) {
    if (!AreFree(state_.job(evicted_[i]).seats)) {
      continue;
    }
    Restore(evicted_[i]);
    if (state_.queues().PastLimit(queue, state_.MilliOf(job_)) || !IsUpheld()) {
      Remove(evicted_[i]);
    } else {
      evicted_.erase(evicted_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
}

bool Trial::IsUpheld() const {
  return std::ranges::all_of(seats_, [&](const placement::Seat& seat) { return state_.fleet().Upholds(seat); });
}

void Trial::Remove(JobId victim) {
  state_.Vacate(victim, now_);
  if (state_.guard_) {
    state_.stopped_.push_back(victim);
  }
}

void Trial::Evict(JobId victim) {
  Remove(victim);
  evicted_.push_back(victim);
}

void Trial::Seat(std::uint32_t node, const placement::Need& need) {
  state_.fleet_.Take(seats_.emplace_back(state_.placer_.SeatOn(state_.fleet_, node, need)));
}

bool Trial::SeatAll(const placement::Admit& admit) {
  return state_.placer_.Place(state_.fleet_, state_.GangOf(job_), admit, seats_);
}

bool Trial::Move(const placement::Admit& admit) {
  const placement::Gang& gang = state_.GangOf(evicted_[moves_.size()]);
  return state_.placer_.Place(state_.fleet_, gang, admit, moves_.emplace_back());
}

void Trial::Commit(StopCause cause, Decisions& decisions) {
  for (std::size_t i = 0; i < evicted_.size(); ++i) {
    const JobId victim = evicted_[i];
    std::uint8_t& reclaims = state_.jobs_[victim].reclaims;
    reclaims =
        static_cast<std::uint8_t>(std::min(reclaims + (cause == StopCause::kReclaim ? 1 : 0), Job::kMostReclaims));
    state_.EndRun(victim, now_);
    if (state_.config().requeues || i < moves_.size()) {
      state_.Enqueue(victim, now_);
    } else {
      state_.queues_.Want(state_.RequestOf(victim).queue, -state_.MilliOf(victim));
    }
    decisions.stops.push_back({victim, cause, job_});
  }
  state_.Begin(job_, std::exchange(seats_, {}), now_);
  decisions.starts.push_back(job_);
  for (std::size_t i = 0; i < moves_.size(); ++i) {
    state_.Begin(evicted_[i], std::move(moves_[i]), now_);
    decisions.starts.push_back(evicted_[i]);
  }
  evicted_.clear();
  moves_.clear();
}

}  // namespace unidle::scheduling
