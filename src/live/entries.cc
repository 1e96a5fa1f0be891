// Decides which jobs and seats of the core one unit makes.

#include <fmt/core.h>

#include <span>

#include "base/amounts.h"
#include "base/escape.h"
#include "live/books.h"

namespace unidle::live {
namespace {

using namespace std::chrono_literals;
using Kind = Part::Kind;

// Watches do not keep step with each other, so a pod can be seen before the Job that says it is in a gang.
constexpr Duration kOwnerWait = 2s;
constexpr Duration kLongestWorthWaiting = 15min;  // For a pod that is terminating.

bool HasGpus(const Tenant* tenant) {
  return !tenant->pod->device_claims.empty() || CountGpus(tenant->pod->demands->requests, 1).milli() > 0;
}

// A gang's first pods are those with most GPUs, so that a launcher does not stand in for a worker.
void SortBySeniority(std::vector<Tenant*>& tenants) {
  std::ranges::sort(tenants, {}, [](const Tenant* tenant) {
    const std::string_view name = tenant->pod->name;
    return std::tuple(-tenant->ask.gpus.milli(), tenant->pod->created, name.size(), name);
  });
}

}  // namespace

void Books::ReadAsks(Unit& unit) {
  const bool gang_has_gpus = unit.members.size() > 1 && std::ranges::any_of(unit.members, HasGpus);
  std::set<std::string> spoken_for;
  for (Tenant* tenant : unit.members) {
    if (tenant->avoided_until <= now_) {
      tenant->avoided.clear();
    }
    Lookup lookup{mirror_};
    std::ranges::copy_if(tenant->used, std::back_inserter(lookup.used), IsOfIntent);
    Weigh(*tenant, -1);
    tenant->ask = asker_->Read(
        tenant->pod, tenant->intent,
        {tenant->is_leaving(), gang_has_gpus, &tenant->avoided, tenant->stage == Stage::kEnded ? nullptr : &spoken_for},
        lookup);
    Rely(*tenant, std::move(lookup.used));
    if (tenant->is_placed() ||
        (tenant->stage != Stage::kEnded && tenant->ask.gpus.milli() > 0 && world_->ReachOf(tenant->ask.need.terms))) {
      Weigh(*tenant, 1);
    }
    if (tenant->actual) {
      world_->actual.Give(*std::exchange(tenant->actual, std::nullopt));
    }
    if (const auto node = tenant->is_placed() ? world_->site.Find(tenant->node) : std::nullopt) {
      world_->actual.Take(tenant->actual.emplace(*node, tenant->ask.need));
    }
    tenant->obstacle = {};
    tenant->job.reset();
    tenant->never.reset();
  }
}

// A pod on a node that is leaving, or is not the core's to stop.
void Books::EnterBystander(Tenant& tenant) {
  Unit& unit = *tenant.unit;
  if (!tenant.is_leaving() || IsStuck(tenant)) {
    Occupy(unit, tenant.ask, tenant.actual->node);
    return;
  }
  const Maybe<Time> deadline = tenant.pod->deleted;
  if (deadline) {
    Wake(unit, *deadline + kStuckAfter);
  }
  if (promised_nodes_.contains(tenant.node)) {
    world_->planned.ChangePicks(unit.lent.emplace_back(tenant.ask.held), -1);
  } else if (deadline && *deadline > now_ + kLongestWorthWaiting) {
    Wake(unit, *deadline - kLongestWorthWaiting);
    Occupy(unit, tenant.ask, tenant.actual->node);
  } else {
    Adopt({&tenant}, Kind::kLeaving);
  }
}

// Pods that succeeded may be those of an earlier run under the same name. They count only if this run has begun, or has
// their controller.
void Books::CountMissing(Unit& unit, const Tenants& placed) {
  std::set<std::string_view> owners;
  int by_job = 0;
  unit.size = 1;
  for (const Tenant* member : unit.members) {
    if (member->stage != Stage::kEnded) {
      unit.size = std::max(unit.size, member->intent.size);
      by_job = std::max(by_job, member->intent.done);
      owners.insert(member->pod->owner.uid);
    }
  }
  if (placed.empty()) {
    unit.succeeded = 0;
    unit.lost_member = false;
    unit.whole_at = 0;
  }
  if (unit.whole_at > 0 && std::cmp_less(placed.size(), unit.size)) {
    unit.size = std::min(unit.size, unit.whole_at);
  }
  const auto counts = [&](const Tenant* member) {
    const std::string& owner = member->pod->owner.uid;
    return member->has_succeeded() && (!placed.empty() || (!owner.empty() && owners.contains(owner)));
  };
  const int done = std::max(by_job, unit.succeeded + static_cast<int>(std::ranges::count_if(unit.members, counts)));
  unit.missing = std::max(0, unit.size - done - static_cast<int>(placed.size()));
  unit.lost_member &= unit.missing > 0;
  if (unit.missing > 0 && !placed.empty()) {
    unit.short_since = unit.short_since.value_or(now_);
    short_gangs_[unit.key] = &unit;
  } else {
    unit.whole_at = placed.empty() ? 0 : unit.size;
    unit.vacancies.clear();
    unit.short_since = {};
    short_gangs_.erase(unit.key);
  }
}

kube::Notice Books::ObstacleOf(const Tenant& tenant) {
  if (tenant.pod->gated || tenant.pod->deleted) {
    return {tenant.pod->gated ? reason::kGated : reason::kDeciding};
  }
  if (!tenant.intent.obstacle.reason.empty()) {
    return tenant.intent.obstacle;
  }
  const auto queue = world_->queues.QueueOf(*tenant.pod, tenant.intent);
  if (!queue) {
    return queue.error();
  }
  if (const Tenant* lead = tenant.unit->lead;
      lead != nullptr && world_->queues.QueueOf(*lead->pod, lead->intent).value_or(*queue) != *queue) {
    return {reason::kInvalidSpec, fmt::format("It is in another queue than {}, of the same gang.", lead->pod->name)};
  }
  if (tenant.intent.lacks_owner && now_ < tenant.seen + kOwnerWait) {
    Wake(*tenant.unit, tenant.seen + kOwnerWait);
    return {reason::kDeciding};
  }
  return tenant.ask.obstacle;
}

void Books::EnterPromised(Unit& unit, Tenants& promised, Tenants& waiting) {
  const auto stands = [&](const Tenant* member) {
    const bool is_apart = unit.missing > 0 && member->promise != promised[0]->promise &&
                          (member->promise->is_ours || promised[0]->promise->is_ours);
    return !is_apart && !member->promise->broken && ObstacleOf(*member).reason.empty() &&
           world_->site.Find(member->node);
  };
  if (std::cmp_less(promised.size(), unit.missing) || !std::ranges::all_of(promised, stands)) {
    for (Tenant* member : std::exchange(promised, {})) {
      SetStage(*member, Stage::kWaiting);
      waiting.push_back(member);
    }
  }
  if (unit.missing > 0 && !promised.empty()) {
    // After a restart each has a promise of its own.
    for (Tenant* member : promised) {
      member->promise = promised[0]->promise;
    }
    Adopt(promised, Kind::kPromised);
    return;
  }
  for (Tenant* member : promised) {
    Adopt({member}, Kind::kPromised);
  }
}

void Books::Occupy(Unit& unit, const Ask& ask, NodeId node) {
  world_->state.Occupy(unit.occupied.emplace_back(SeatFor(ask, node)));
  others_milli_ += ask.gpus.milli();
}

void Books::KeepVacancies(Unit& unit) {
  if (!unit.short_since || now_ >= *unit.short_since + settings_.gang_timeout) {
    return;
  }
  Wake(unit, *unit.short_since + settings_.gang_timeout);
  for (const auto& [pod, intent] :
       std::span(unit.vacancies).last(std::min(unit.vacancies.size(), static_cast<std::size_t>(unit.missing)))) {
    Lookup lookup{mirror_};
    if (const auto node = world_->site.Find(pod->node)) {
      Occupy(unit, asker_->Read(pod, intent, {}, lookup), *node);
    }
  }
}

void Books::EnterWaiting(Unit& unit, Tenants waiting, bool is_promised) {
  const Tenant* hindered = nullptr;
  std::erase_if(waiting, [&](Tenant* member) {
    member->obstacle = ObstacleOf(*member);
    if (member->obstacle.reason.empty() && unit.not_before > now_) {
      member->obstacle = unit.setback;
    }
    hindered = member->obstacle.message.empty() ? hindered : member;
    return !member->obstacle.reason.empty();
  });
  const auto missing = static_cast<std::size_t>(unit.missing);
  if (missing == 0) {
    std::ranges::for_each(waiting, [&](Tenant* member) { Submit({member}, false); });
    return;
  }
  SortBySeniority(waiting);
  std::size_t submitted = 0;
  if (!is_promised && waiting.size() >= missing) {
    submitted = missing;
    Submit({waiting.begin(), waiting.begin() + unit.missing}, static_cast<bool>(unit.short_since));
  } else if (!is_promised) {
    KeepVacancies(unit);
  }
  for (Tenant* member : std::span(waiting).subspan(submitted)) {
    const std::string gang = Quoted(member->intent.gang);
    member->obstacle.reason = reason::kGangIncomplete;
    member->obstacle.message =
        is_promised || submitted > 0
            ? fmt::format("It waits for the first {} of its gang {} to start.",
                          Counted(static_cast<std::size_t>(unit.size), "pod"), gang)
            : fmt::format("Its gang {} needs {} pods, and has {} that can start.{}", gang, unit.size,
                          static_cast<std::size_t>(unit.size) - missing + waiting.size(),
                          hindered == nullptr
                              ? ""
                              : fmt::format(" Of {}: {}", hindered->pod->name, hindered->obstacle.message));
  }
}

void Books::Enter(Unit& unit) {
  unit.is_entered = true;
  ReadAsks(unit);
  Tenants placed;
  Tenants promised;
  Tenants waiting;
  for (Tenant* member : unit.members) {
    if (member->stage == Stage::kWaiting || member->stage == Stage::kPromised) {
      (member->stage == Stage::kWaiting ? waiting : promised).push_back(member);
    } else if (member->actual && (!member->is_ours || member->is_leaving() || member->pod->is_fixture())) {
      EnterBystander(*member);
    } else if (member->actual) {
      placed.push_back(member);
    } else {
      unit.lost_member |= member->is_placed();
    }
  }
  CountMissing(unit, placed);
  SortBySeniority(placed);
  const Tenants& first = !placed.empty() ? placed : (!promised.empty() ? promised : waiting);
  unit.lead = first.empty() ? nullptr : first[0];
  // A gang that has pods to spare can lose any of them.
  const std::size_t together = std::cmp_greater(placed.size(), unit.size) ? 0 : placed.size();
  if (together > 0) {
    Adopt({placed.begin(), placed.begin() + static_cast<std::ptrdiff_t>(together)}, Kind::kRunning);
  }
  for (Tenant* member : std::span(placed).subspan(together)) {
    Adopt({member}, Kind::kRunning);
  }
  EnterPromised(unit, promised, waiting);
  EnterWaiting(unit, std::move(waiting), !promised.empty());
}

}  // namespace unidle::live
