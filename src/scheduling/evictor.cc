#include "scheduling/evictor.h"

#include <algorithm>

namespace unidle::scheduling {

namespace {

using placement::Probe;

constexpr int kMostNodesByChoice = 32;

}  // namespace

double Evictor::CostOf(JobId victim) const {
  return purpose_ == Purpose::kMove ? static_cast<double>(state_.MilliOf(victim) + 1) : state_.job(victim).stake;
}

bool Evictor::Serves(JobId victim, const placement::Need& need) const {
  if (!state_.job(victim).stoppable || purpose_ == Purpose::kRight) {
    return state_.job(victim).stoppable;
  }
  return state_.RequestOf(victim).checkpoint_cost &&
         (purpose_ == Purpose::kOrder ||
          (state_.GangOf(victim).members.size() == 1 && state_.MilliOf(victim) < need.gpu_milli()));
}

void Evictor::Change(Probe& probe, std::uint32_t node, JobId job, void (Probe::*change)(const placement::Seat&)) {
  for (const Resident resident : std::ranges::equal_range(state_.ResidentsOf(node), job, {}, &Resident::job)) {
    (probe.*change)(state_.SeatOf(resident));
  }
}

double Evictor::Choose(std::uint32_t node, const placement::Need& need, const MayStop& may_stop) {
  chosen_.clear();
  if (state_.fleet().HasRoom(node, need)) {
    return 0;
  }
  if (need.terms != 0 && !state_.fleet().conditions()->MightAllow(node, need)) {
    return placement::kUnfit;
  }
  probes_ += need.terms != 0 ? 1 : 0;
  candidates_.clear();
  std::int64_t within_reach = state_.fleet()[node].free_milli();
  for (const Resident resident : state_.ResidentsOf(node)) {
    if (!Serves(resident.job, need)) {
      continue;
    }
    within_reach += state_.SeatOf(resident).need.gpu_milli();
    if (candidates_.empty() || candidates_.back().second != resident.job) {
      const std::int64_t useful = std::min(state_.SeatOf(resident).need.gpu_milli(), need.gpu_milli());
      candidates_.emplace_back(CostOf(resident.job) / static_cast<double>(useful + 1), resident.job);
    }
  }
  if (within_reach < need.gpu_milli()) {
    return placement::kUnfit;
  }
  // Of equal jobs the later one goes, which has less to lose.
  std::ranges::sort(candidates_, {}, [](const auto& entry) { return std::pair(entry.first, ~entry.second); });
  Probe probe(state_.fleet(), node, need, machine_);
  for (auto next = candidates_.begin(); !probe.Fits(); ++next) {
    if (next == candidates_.end()) {
      return placement::kUnfit;
    }
    if (may_stop(next->second, chosen_)) {
      chosen_.push_back(next->second);
      Change(probe, node, next->second, &Probe::Give);
    }
  }
  // The last may have made earlier ones needless.
  double costs = CostOf(chosen_.back());
  for (std::size_t i = chosen_.size() - 1; i-- > 0;) {
    Change(probe, node, chosen_[i], &Probe::TakeBack);
    if (probe.Fits()) {
      chosen_.erase(chosen_.begin() + static_cast<std::ptrdiff_t>(i));
    } else {
      Change(probe, node, chosen_[i], &Probe::Give);
      costs += CostOf(chosen_[i]);
    }
  }
  return costs;
}

// Most attempts at a large gang fail on its last node, which is dear to find out by moving the others first.
bool Evictor::CanMove(const placement::Ranking& ranking, JobId job) const {
  const placement::Gang& gang = state_.GangOf(job);
  auto nodes_left = gang.apart ? std::ranges::count(gang.members, gang.members[0]) : 1;
  ranking.Ascend(state_.fleet().KindsIn(gang.members[0].reach), [&](placement::Ranked) { return --nodes_left > 0; });
  return nodes_left == 0;
}

bool Evictor::MakeRoom(Trial& trial, JobId job, Purpose purpose, const placement::Admit& admit, const MayStop& may_stop,
                       double budget) {
  purpose_ = purpose;
  const placement::Gang& gang = state_.GangOf(job);
  const MayStop any = [](JobId, std::span<const JobId>) { return true; };
  const MayStop guarded = [&](JobId victim, std::span<const JobId> chosen) {
    return state_.RequestOf(victim).leaving || (may_stop(victim, chosen) && state_.MayDisturb(victim, chosen));
  };
  const MayStop& allowed = state_.guard_ ? guarded : may_stop;
  const auto ranking_for = [&](const placement::Need& need) -> const placement::Ranking& {
    const placement::Need coarse = Coarse(need);
    placement::Ranking& ranking = state_.by_loss_[static_cast<std::size_t>(purpose)][coarse];
    ranking.Refresh(state_.fleet(), [&](std::uint32_t node) { return Choose(node, coarse, any); });
    return ranking;
  };
  if (purpose == Purpose::kMove && !CanMove(ranking_for(gang.members[0]), job)) {
    return false;
  }
  for (const placement::Need& need : gang.members) {
    const placement::Ranking& ranking = ranking_for(need);
    placement::Ranked best;
    int looks_left = purpose == Purpose::kRight ? INT32_MAX : kMostNodesByChoice;
    ranking.Ascend(state_.fleet().KindsIn(need.reach), [&](placement::Ranked bound) {
      if (bound.cost > budget || bound.cost >= best.cost) {
        return false;
      }
      const bool used = gang.apart && std::ranges::count(trial.seats(), bound.node, &placement::Seat::node) > 0;
      if (!used && admit(bound.node, need)) {
        best = std::min(best, {Choose(bound.node, need, allowed), bound.node});
        --looks_left;
      }
      return looks_left > 0;
    });
    if (best.cost == placement::kUnfit || best.cost > budget) {
      return false;
    }
    budget -= Choose(best.node, need, allowed);
    for (const JobId victim : chosen_) {
      trial.Evict(victim);
    }
    trial.Seat(best.node, need);
  }
  trial.SpareNeedless();
  return trial.IsUpheld();
}

}  // namespace unidle::scheduling
