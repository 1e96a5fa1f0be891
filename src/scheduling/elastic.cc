// Extras are members beyond a gang's least. They give way to any waiting job, at no cost.

#include <algorithm>

#include "scheduling/cycle.h"

namespace unidle::scheduling {

void Cycle::ReleaseExtras() {
  if (!state_.has_waiting() && !state_.any_reservation_) {
    return;
  }
  for (const JobId job : state_.elastic()) {
    const Seats& seats = state_.job(job).seats;
    former_extras_[job].assign(seats.begin() + std::ssize(state_.GangOf(job).members), seats.end());
    state_.DropExtras(job, now_);
  }
}

// With `former`, takes back those of its seats that are still free; without, looks for new ones.
void Cycle::Grow(JobId job, const Seats& former) {
  const Request& request = state_.RequestOf(job);
  const placement::Gang& gang = state_.GangOf(job);
  const placement::Gang extra{{gang.members.back()}};
  Seats& seats = state_.jobs_[job].seats;
  const placement::Admit admit = [&](std::uint32_t node, const placement::Need&) {
    const auto is_others = [&](const Hold& hold) {
      return hold.owner != request.reservation && hold.span.Contains(now_);
    };
    return (!gang.apart || std::ranges::count(seats, node, &placement::Seat::node) == 0) &&
           std::ranges::none_of(state_.reserved_[node], is_others);
  };
  const auto may_grow = [&] {
    return seats.size() < gang.members.size() + request.extras &&
           !state_.queues().PastLimit(request.queue, extra.gpu_milli());
  };
  for (const placement::Seat& seat : former) {
    if (may_grow() && state_.fleet()[seat.node].IsFree(seat) && admit(seat.node, seat.need)) {
      state_.fleet_.Take(seats.emplace_back(seat));
      state_.BookExtra(job, 1, now_);
    }
  }
  while (former.empty() && may_grow() && state_.placer_.Place(state_.fleet_, extra, admit, seats)) {
    state_.BookExtra(job, 1, now_);
  }
}

void Cycle::GrantExtras() {
  const auto began_now = [&](JobId job) { return std::ranges::count(decisions_.starts, job) > 0; };
  for (const auto& [job, former] : former_extras_) {
    if (!former.empty() && state_.job(job).phase == Phase::kRunning && !began_now(job)) {
      Grow(job, former);
    }
  }
  for (const JobId job : state_.elastic()) {
    const Seats& seats = state_.job(job).seats;
    const std::size_t before = seats.size();
    Grow(job, {});
    const auto former = former_extras_.find(job);
    const bool same =
        former == former_extras_.end()
            ? seats.size() == before
            : std::ranges::equal(std::span(seats).subspan(state_.GangOf(job).members.size()), former->second);
    if (!same && !began_now(job)) {
      decisions_.resizes.push_back(job);
    }
  }
}

}  // namespace unidle::scheduling
