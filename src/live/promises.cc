// From the room that the core gave a job to its pods' bindings: evictions, claims, and the wait for both.

#include <fmt/core.h>

#include "live/engine.h"
#include "live/reasons.h"

namespace unidle::live {
namespace {

using namespace std::chrono_literals;

// A claim is freed by a controller, some time after its pod is gone.
constexpr Duration kClaimsLinger = 30s;
constexpr Duration kMostProvisioning = 10min;
constexpr Duration kPauseAfterProvisioning = 5min;
constexpr Duration kAvoidance = 10min;
constexpr Duration kPauseAfterClash = 1s;
constexpr Duration kReseatingPeriod = 1s;

bool HasDeviceClaims(const Tenant* tenant) { return !tenant->pod->device_claims.empty(); }

}  // namespace

// A member may need another beside it, so those that fail are tried again after the rest.
bool Engine::AreFree(const Seats& seats) {
  Occupancy& actual = books_.world().actual;
  std::vector<const placement::Seat*> left;
  std::vector<const placement::Seat*> taken;
  std::ranges::transform(seats, std::back_inserter(left), [](const placement::Seat& seat) { return &seat; });
  const auto takes = [&](const placement::Seat* seat) {
    if (!actual.Allow(*seat)) {
      return false;
    }
    actual.Take(*taken.emplace_back(seat));
    return true;
  };
  while (std::erase_if(left, takes) > 0) {
  }
  std::ranges::for_each(taken, [&](const placement::Seat* seat) { actual.Give(*seat); });
  return left.empty();
}

void Engine::Bind(const Tenants& members, const Seats& seats, Actions& actions) {
  World& world = books_.world();
  for (std::size_t i = 0; i < members.size(); ++i) {
    Tenant& member = *members[i];
    books_.SetStage(member, Stage::kBinding, world.site[seats[i].node].name);
    member.began = books_.now();
    world.actual.Take(member.actual.emplace(seats[i].node, member.ask.need));
    actions.bindings.push_back({member.pod, member.node, member.seen, i > 0});
  }
}

void Engine::Prepare(const Tenants& members, const Seats& seats, Actions& actions) {
  std::vector<Errand> allocations;
  for (std::size_t i = 0; i < members.size(); ++i) {
    for (const Ask::Draft& draft : members[i]->ask.drafts) {
      Errand errand = Finish(draft, seats[i], books_.world(), books_.mirror());
      errand.pod = members[i]->pod;
      (errand.kind == Errand::Kind::kAllocate ? allocations : actions.errands).push_back(std::move(errand));
    }
  }
  std::ranges::for_each(allocations, [&](const Errand& errand) { books_.NoteSent(errand); });
}

// Nobody is evicted until the API says whom the room is for, so that a restart cannot give it to another.
void Engine::AskForEvictions(const Tenants& members, Actions& actions) {
  Promise& promise = *members[0]->promise;
  bool is_recorded = true;
  for (const Tenant* member : members) {
    if (member->pod->notice.nominated_node != member->node) {
      actions.notices.push_back({member->pod, NoticeOfPromise(*member, books_.now())});
      is_recorded = false;
    }
  }
  if (!is_recorded) {
    return;
  }
  promise.evicting = true;
  const Tenant& lead = *members[0];
  const std::string taker = members.size() > 1 ? "the gang " + lead.intent.gang : lead.pod->key();
  Eviction& eviction = actions.evictions.emplace_back();
  eviction.in_favour_of = lead.pod;
  eviction.promise = lead.promise;
  lead.unit->has_evicted = true;
  for (const auto& [pod, cause] : promise.victims) {
    if (const Tenant* victim = books_.Find(*pod); victim != nullptr && victim->is_placed() && !victim->pod->deleted) {
      eviction.pods.push_back(pod);
      eviction.causes.push_back(cause);
    }
  }
  if (eviction.pods.empty()) {
    actions.evictions.pop_back();
    return;
  }
  const std::map<std::string_view, std::string_view> grounds = {{"priority", "which has a higher priority"},
                                                                {"reclaim", "whose queue takes back its share"},
                                                                {"order", "which has waited long or should end soon"},
                                                                {"move", "which fits once this pod runs elsewhere"}};
  eviction.message = fmt::format("Evicted to make room for {}, {}.", taker, grounds.at(eviction.causes[0]));
}

Engine::Outlook Engine::Judge(scheduling::JobId job, const std::set<std::string>& being_left, Actions& actions) {
  const Tenants& members = books_.part(job).members;
  scheduling::State& state = books_.world().state;
  const Seats& seats = state.job(job).seats;
  Promise& promise = *members[0]->promise;
  const Time now = books_.now();
  bool is_awaiting = false;
  for (Tenant* member : members) {
    const bool is_provisioning = member->ask.awaited.starts_with("volume");
    // A provisioner says no by taking the node's name off the claim.
    if (std::exchange(member->was_provisioning, is_provisioning) && !is_provisioning &&
        std::ranges::any_of(member->ask.drafts,
                            [](const Ask::Draft& draft) { return draft.errand.volume_claim != nullptr; })) {
      member->avoided.push_back(member->node);
      member->avoided_until = now + kAvoidance;
      books_.Wake(*member->unit, member->avoided_until);
      return Outlook::kGiveUp;
    }
    is_awaiting |= !member->ask.awaited.empty();
  }
  const auto is_there = [&](const Promise::Victim& victim) {
    const Tenant* tenant = books_.Find(*victim.pod);
    return tenant != nullptr && tenant->is_placed() && !books_.IsStuck(*tenant);
  };
  const bool has_victims = std::ranges::any_of(promise.victims, is_there);
  const bool waits_for_pods = has_victims || std::ranges::any_of(members, [&](const Tenant* member) {
                                return being_left.contains(member->node);
                              });
  const bool has_claims = std::ranges::any_of(members, HasDeviceClaims);
  if (waits_for_pods && has_claims) {
    promise.patience = now + kClaimsLinger;
  }
  const bool is_upheld =
      std::ranges::all_of(seats, [&](const placement::Seat& seat) { return state.fleet().Upholds(seat); });
  if (!is_upheld && !is_awaiting && (now >= promise.patience || (has_victims && !promise.evicting))) {
    return Outlook::kGiveUp;
  }
  if (has_victims && !promise.evicting) {
    AskForEvictions(members, actions);
    return Outlook::kWait;
  }
  if (AreFree(seats)) {
    const bool is_overdue = is_awaiting && now > promise.made + kMostProvisioning;
    return is_overdue ? Outlook::kGiveUp : (has_victims ? Outlook::kWait : Outlook::kGo);
  }
  const auto is_clear = [&](NodeId node, const placement::Need&) {
    return !being_left.contains(books_.world().site[node].name);
  };
  if (waits_for_pods && now >= next_reseating_ && state.Reseat(job, is_clear, now)) {
    return Outlook::kMove;
  }
  return waits_for_pods || now < promise.patience || (is_awaiting && now <= promise.made + kMostProvisioning)
             ? Outlook::kWait
             : Outlook::kGiveUp;
}

void Engine::GiveUp(const Tenants& members) {
  Promise& promise = *members[0]->promise;
  const auto awaiting =
      std::ranges::find_if(members, [](const Tenant* member) { return !member->ask.awaited.empty(); });
  Unit& unit = *members[0]->unit;
  if (awaiting != members.end() && books_.now() > promise.made + kMostProvisioning) {
    SetBack(
        unit, kPauseAfterProvisioning,
        {reason::kWaitingForClaim, fmt::format("The {} was not ready after {}; the room goes to others for a while.",
                                               (*awaiting)->ask.awaited, FormatDuration(kMostProvisioning))});
  } else if (promise.is_ours && books_.now() - promise.made < kPauseAfterClash) {
    // The core would give it the same room again at once.
    SetBack(unit, kPauseAfterClash, {reason::kDeciding});
  }
  Humble(unit);
  books_.Touch(unit);
  books_.Break(promise);
}

void Engine::KeepPromises(Actions& actions) {
  if (books_.promised_jobs().empty()) {
    return;
  }
  std::set<std::string> being_left;
  for (const Tenant* leaver : books_.leavers()) {
    if (!books_.IsStuck(*leaver)) {
      being_left.insert(leaver->node);
    }
  }
  // All are judged before any is acted on, since acting takes a unit out of the planned view.
  std::vector<std::pair<Outlook, Start>> verdicts;
  for (const scheduling::JobId job : books_.promised_jobs()) {
    const Outlook outlook = Judge(job, being_left, actions);
    if (outlook != Outlook::kWait) {
      verdicts.push_back({outlook, {books_.part(job).members, books_.world().state.job(job).seats}});
    }
  }
  if (books_.now() >= next_reseating_) {
    next_reseating_ = books_.now() + kReseatingPeriod;
  }
  for (const auto& [outlook, start] : verdicts) {
    const auto has_drafts = [](const Tenant* member) { return !member->ask.drafts.empty(); };
    const auto awaits = [](const Tenant* member) { return !member->ask.awaited.empty(); };
    if (outlook == Outlook::kGiveUp) {
      GiveUp(start.members);
    } else if (outlook == Outlook::kMove) {
      Begin(start, actions);
    } else if (!AreFree(start.seats)) {
      continue;
    } else if (std::ranges::any_of(start.members, has_drafts)) {
      Prepare(start.members, start.seats, actions);
    } else if (std::ranges::none_of(start.members, awaits)) {
      books_.Touch(*start.members[0]->unit);
      Bind(start.members, start.seats, actions);
    }
  }
  books_.Sync();
}

}  // namespace unidle::live
