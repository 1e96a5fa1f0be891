#include "scheduling/trial.h"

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
    for (const placement::Seat& seat : state_.job(victim).seats) {
      state_.fleet_.Take(seat);
    }
    state_.Book(victim, 1, now_);
  }
}

void Trial::Evict(JobId victim) {
  state_.Vacate(victim, now_);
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
  for (const JobId victim : evicted_) {
    state_.EndRun(victim, now_);
    state_.Enqueue(victim, now_);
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
