#include "scheduling/plan.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "placement/probe.h"

namespace unidle::scheduling {
namespace {

// What Slurm, too, assumes of a job that has no limit.
constexpr Duration kNoLimit = std::chrono::days{365};
constexpr int kMinRunsInLongGap = 4;

double AsCost(Time time) { return static_cast<double>(time.time_since_epoch().count()); }
Time AsTime(double cost) { return Time{Duration{static_cast<std::int64_t>(cost)}}; }

bool Overlaps(Span hold, Time from, Duration length) {
  return from < hold.to && hold.from < from + std::max(length, Duration{1});
}

}  // namespace

void Plan::KeepFor(JobId job, Trust trust) {
  if (kept_jobs_[state_.GangOf(job).reach()]++ < state_.config().reservations) {
    pending_.emplace_back(job, trust);
  }
}

void Plan::BlockFor(JobId job) {
  // One that waits for another job to start, and not for any to end, must not be in that job's way.
  if (const placement::Need& need = state_.GangOf(job).members[0]; need.terms != 0) {
    const auto might_allow = [&](std::uint32_t node) { return state_.fleet().conditions()->MightAllow(node, need); };
    if (std::ranges::none_of(std::views::iota(0U, state_.fleet().size()), might_allow)) {
      return;
    }
  }
  blocker_.resize(state_.fleet().kinds().size(), kNoJob);
  for (const std::uint32_t kind : state_.fleet().KindsIn(state_.GangOf(job).reach())) {
    blocker_[kind] = blocker_[kind] == kNoJob ? job : blocker_[kind];
  }
}

void Plan::Settle() {
  for (const auto& [job, trust] : std::exchange(pending_, {})) {
    Keep(job, trust);
  }
}

void Plan::ListEnds(std::uint32_t node, Trust trust) {
  ends_.clear();
  for (const Resident resident : state_.ResidentsOf(node)) {
    const Job& job = state_.job(resident.job);
    const Request& request = state_.RequestOf(resident.job);
    const bool by_limit = trust == Trust::kLimits && !request.leaving;
    ends_.emplace_back(by_limit ? job.since + request.limit.value_or(kNoLimit) : job.expected_end, resident);
  }
  std::ranges::sort(ends_, {}, [](const auto& end) { return end.first; });
}

double Plan::FreeAt(std::uint32_t node, const placement::Need& need, Trust trust) {
  if (state_.fleet().HasRoom(node, need)) {
    return AsCost(kDistantPast);
  }
  if (need.terms != 0 && !state_.fleet().conditions()->MightAllow(node, need)) {
    return placement::kUnfit;
  }
  ListEnds(node, trust);
  placement::Probe probe(state_.fleet(), node, need, machine_);
  for (const auto& [time, resident] : ends_) {
    probe.Give(state_.SeatOf(resident));
    if (probe.Fits()) {
      return AsCost(time);
    }
  }
  return placement::kUnfit;
}

void Plan::AddPlaces(std::uint32_t node, JobId job, Trust trust, std::size_t most,
                     std::vector<placement::Ranked>& places) {
  const placement::Need& need = state_.GangOf(job).members[0];
  const placement::Fleet& fleet = state_.fleet();
  if (!fleet.is_open(node) || !fleet.Reaches(need.reach, fleet[node].kind())) {
    return;
  }
  ListEnds(node, trust);
  placement::Probe probe(fleet, node, need, machine_);
  Time time = now_;
  for (auto next = ends_.begin(); most > 0;) {
    if (probe.Fits()) {
      probe.Fill();
      places.push_back({AsCost(ClearAt(node, job, time)), node});
      --most;
    } else if (next == ends_.end()) {
      return;
    } else {
      time = std::max(time, next->first);
      probe.Give(state_.SeatOf(next++->second));
    }
  }
}

void Plan::KeepShared(JobId job, Trust trust) {
  const placement::Gang& gang = state_.GangOf(job);
  const std::int64_t each = gang.members[0].gpu_milli();
  const std::size_t count =
      each == 0 ? gang.members.size() : static_cast<std::size_t>((gang.gpu_milli() + each - 1) / each);
  std::vector<placement::Ranked> best;
  const auto consider = [&](const placement::Domains& sets) {
    std::vector<placement::Ranked> places;
    for (const std::uint32_t node : sets | std::views::join) {
      AddPlaces(node, job, trust, count, places);
    }
    if (places.size() >= count) {
      std::partial_sort(places.begin(), places.begin() + static_cast<std::ptrdiff_t>(count), places.end());
      places.resize(count);
      best = best.empty() || places.back().cost < best.back().cost ? places : best;
    }
  };
  if (gang.confined) {
    std::ranges::for_each(state_.fleet().DomainsOf(gang), [&](const auto& domain) { consider({domain}); });
  } else {
    consider(state_.fleet().kinds());
  }
  // If it seems to fit now, then what stops it is nothing that these nodes' jobs would give back.
  if (!best.empty() && AsTime(best.back().cost) > now_) {
    KeepNodes(job, trust, best);
  }
}

Time Plan::ClearAt(std::uint32_t node, JobId job, Time from) const {
  const Request& request = state_.RequestOf(job);
  const auto kept = kept_.find(node);
  for (Time before = kDistantPast; std::exchange(before, from) != from;) {
    for (const Hold& hold : state_.reserved_[node]) {
      const bool in_the_way =
          hold.owner != request.reservation && Overlaps(hold.span, from, request.limit.value_or({}));
      from = in_the_way ? hold.span.to : from;
    }
    for (const Kept& hold : kept == kept_.end() ? std::span<const Kept>() : kept->second) {
      from = Overlaps(hold.span, from, request.limit.value_or(kNoLimit)) ? hold.span.to : from;
    }
  }
  return from;
}

void Plan::Keep(JobId job, Trust trust) {
  const placement::Gang& gang = state_.GangOf(job);
  if (!gang.apart && gang.members.size() > 1) {
    KeepShared(job, trust);
    return;
  }
  std::vector<placement::Ranked> chosen;
  for (auto member = gang.members.begin(); member != gang.members.end();) {
    const placement::Need& need = *member;
    const auto next = std::find_if(member, gang.members.end(), [&](const placement::Need& n) { return n != need; });
    const auto count = static_cast<std::size_t>(next - std::exchange(member, next));
    const placement::Need key = state_.waiting_keys_.For(need);
    placement::Ranking& ranking = (trust == Trust::kLimits ? state_.by_limit_ : state_.by_expected_end_)[key];
    ranking.Refresh(state_.fleet(), [&](std::uint32_t node) { return FreeAt(node, key, trust); });
    // The key's time is a lower bound, so the walk can end once it passes the latest of the best so far.
    // Of nodes that are free at one time, which is kept depends on the key.
    std::vector<placement::Ranked> best;
    std::size_t without_room = 0;
    ranking.Ascend(state_.fleet().KindsIn(need.reach), [&](placement::Ranked bound) {
      if (best.size() == count && best.front().cost <= std::max(bound.cost, AsCost(now_))) {
        return false;
      }
      const double free_at = FreeAt(bound.node, need, trust);
      without_room += free_at > bound.cost ? 1 : 0;
      if (free_at != placement::kUnfit && std::ranges::count(chosen, bound.node, &placement::Ranked::node) == 0) {
        best.push_back({AsCost(ClearAt(bound.node, job, std::max(AsTime(free_at), now_))), bound.node});
        std::push_heap(best.begin(), best.end());
      }
      if (best.size() > count) {
        std::pop_heap(best.begin(), best.end());
        best.pop_back();
      }
      return true;
    });
    state_.waiting_keys_.NoteDetour(state_.fleet(), need, without_room);
    if (best.size() < count) {
      return;
    }
    chosen.insert(chosen.end(), best.begin(), best.end());
  }
  KeepNodes(job, trust, chosen);
}

void Plan::KeepNodes(JobId job, Trust trust, std::span<const placement::Ranked> chosen) {
  Time start = now_;
  for (const placement::Ranked& node : chosen) {
    start = std::max(start, AsTime(node.cost));
  }
  for (const placement::Ranked& node : chosen) {
    kept_[node.node].push_back({{{start, start + state_.RequestOf(job).limit.value_or(kNoLimit)}, job}, trust});
  }
}

bool Plan::FitsBeside(const Kept& hold, std::uint32_t node, const placement::Need& need) {
  ListEnds(node, hold.trust);
  placement::Probe probe(state_.fleet(), node, state_.GangOf(hold.owner).members[0], machine_);
  for (const auto& [time, resident] : ends_) {
    if (time <= hold.span.from) {
      probe.Give(state_.SeatOf(resident));
    }
  }
  for (auto copies = std::ranges::count(kept_.at(node), hold.owner, &Kept::owner); copies > 0; --copies) {
    if (!probe.Fits()) {
      return false;
    }
    probe.Fill();
  }
  return probe.Fits(need);
}

std::optional<Refusal> Plan::Objection(JobId job, Duration likely, std::uint32_t node, const placement::Need& need) {
  const Request& request = state_.RequestOf(job);
  for (const Hold& hold : state_.reserved_[node]) {
    if (hold.owner != request.reservation && Overlaps(hold.span, now_, request.limit.value_or({}))) {
      return Refusal{job, Reason::kReserved, hold.owner};
    }
  }
  if (const std::uint32_t kind = state_.fleet()[node].kind(); !blocker_.empty() && blocker_[kind] != kNoJob) {
    return Refusal{job, Reason::kBehind, blocker_[kind]};
  }
  const auto kept = kept_.find(node);
  for (const Kept& hold : kept == kept_.end() ? std::span<const Kept>() : kept->second) {
    Duration stay = hold.trust == Trust::kLimits ? request.limit.value_or(kNoLimit) : likely;
    // A job of the same rank that can be stopped at no loss may use a long gap, until the waiting one is overdue.
    const Request& waiting = state_.RequestOf(hold.owner);
    if (hold.trust == Trust::kRunTimes && request.checkpoint_cost && request.priority == waiting.priority &&
        request.queue == waiting.queue) {
      stay = std::min(stay, kMinRunsInLongGap * state_.MinRunOf(job));
    }
    if (Overlaps(hold.span, now_, stay) && (need.terms == 0 || !FitsBeside(hold, node, need))) {
      return Refusal{job, Reason::kBehind, hold.owner};
    }
  }
  return std::nullopt;
}

}  // namespace unidle::scheduling
