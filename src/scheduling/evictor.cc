#include "scheduling/evictor.h"

#include <algorithm>

namespace unidle::scheduling {

using placement::Machine;

void Evictor::Change(std::uint32_t node, JobId job, void (Machine::*change)(const placement::Seat&)) {
  for (const Resident resident : std::ranges::equal_range(state_.ResidentsOf(node), job, {}, &Resident::job)) {
    (machine_.*change)(state_.SeatOf(resident));
  }
}

double Evictor::Choose(std::uint32_t node, const placement::Need& need, const MayStop& may_stop) {
  chosen_.clear();
  if (state_.fleet()[node].Fits(need)) {
    return 0;
  }
  candidates_.clear();
  for (const Resident resident : state_.ResidentsOf(node)) {
    const Job& job = state_.job(resident.job);
    if (job.stoppable && (candidates_.empty() || candidates_.back().second != resident.job)) {
      const std::int64_t useful = std::min(state_.SeatOf(resident).need.gpu_milli(), need.gpu_milli());
      candidates_.emplace_back(job.stake / static_cast<double>(useful + 1), resident.job);
    }
  }
  // Of equal jobs the later one goes, which has less to lose.
  std::ranges::sort(candidates_, {}, [](const auto& entry) { return std::pair(entry.first, ~entry.second); });
  machine_ = state_.fleet()[node];
  for (auto next = candidates_.begin(); !machine_.Fits(need); ++next) {
    if (next == candidates_.end()) {
      return placement::kUnfit;
    }
    if (may_stop(next->second, chosen_)) {
      chosen_.push_back(next->second);
      Change(node, next->second, &Machine::Give);
    }
  }
  // The last may have made earlier ones needless.
  double stakes = state_.job(chosen_.back()).stake;
  for (std::size_t i = chosen_.size() - 1; i-- > 0;) {
    Change(node, chosen_[i], &Machine::Take);
    if (machine_.Fits(need)) {
      chosen_.erase(chosen_.begin() + static_cast<std::ptrdiff_t>(i));
    } else {
      Change(node, chosen_[i], &Machine::Give);
      stakes += state_.job(chosen_[i]).stake;
    }
  }
  return stakes;
}

bool Evictor::MakeRoom(Trial& trial, JobId job, const placement::Admit& admit, const MayStop& may_stop, double budget) {
  const placement::Gang& gang = state_.GangOf(job);
  const MayStop any = [](JobId, std::span<const JobId>) { return true; };
  for (const placement::Need& need : gang.members) {
    const placement::Need coarse = Coarse(need);
    placement::Ranking& ranking = state_.by_stake_[coarse];
    ranking.Refresh(state_.fleet(), [&](std::uint32_t node) { return Choose(node, coarse, any); });
    placement::Ranked best;
    ranking.Ascend(state_.fleet().KindsIn(need.reach), [&](placement::Ranked bound) {
      if (bound.cost > budget || bound.cost >= best.cost) {
        return false;
      }
      const bool used = gang.apart && std::ranges::count(trial.seats(), bound.node, &placement::Seat::node) > 0;
      if (!used && admit(bound.node, need)) {
        best = std::min(best, {Choose(bound.node, need, may_stop), bound.node});
      }
      return true;
    });
    if (best.cost == placement::kUnfit || best.cost > budget) {
      return false;
    }
    budget -= Choose(best.node, need, may_stop);
    for (const JobId victim : chosen_) {
      trial.Evict(victim);
    }
    trial.Seat(best.node, need);
  }
  return true;
}

}  // namespace unidle::scheduling
