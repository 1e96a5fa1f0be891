#include "live/engine.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "live/reasons.h"
#include "scheduling/decide.h"

namespace unidle::live {
namespace {

using namespace std::chrono_literals;
using scheduling::JobId;
using scheduling::StopCause;

constexpr Duration kPauseAfterError = 10s;
constexpr Duration kSparedAfterRefusal = 10s;
constexpr Duration kLookAgain = 500ms;
constexpr Duration kFirstMeekness = 1min;  // Four times as long at each further letdown.
constexpr int kMostLetdowns = 5;

const char* NameOf(StopCause cause) {
  constexpr std::array kNames = {"priority", "reclaim", "order", "move"};
  return kNames[static_cast<std::size_t>(cause)];
}

// A gang whose finished pods were cleared away, or that was asked to grow, looks much like one that has lost some.
bool HasBroken(const Unit& unit) {
  Time placed = kDistantPast;
  for (const Tenant* member : unit.members) {
    placed = member->is_placed() ? std::max(placed, member->began) : placed;
  }
  const auto shows_it = [&](const Tenant* member) {
    const bool is_addition = member->intent.may_have_grown && member->pod->created > placed;
    return (member->stage == Stage::kWaiting && !is_addition) || member->pod->phase == kube::PodPhase::kFailed;
  };
  const auto has_started = [](const Tenant* member) { return member->pod->phase != kube::PodPhase::kPending; };
  return unit.lost_member || std::ranges::any_of(unit.members, shows_it) ||
         std::ranges::none_of(unit.members, has_started);
}

}  // namespace

std::vector<const Tenant*> Engine::VictimsOf(std::span<const JobId> jobs) const {
  std::vector<const Tenant*> victims;
  std::map<const Unit*, int> lost;
  for (const JobId job : jobs) {
    const Part& part = books_.part(job);
    if (part.kind == Part::Kind::kRunning) {
      victims.insert(victims.end(), part.members.begin(), part.members.end());
      lost[part.members[0]->unit] += static_cast<int>(part.members.size());
    }
  }
  const std::set<const Tenant*> named(victims.begin(), victims.end());
  const auto stays = [](const Tenant* member) { return member->is_placed() && !member->is_leaving(); };
  for (const auto& [unit, count] : lost) {
    if (unit->size > 1 && std::ranges::count_if(unit->members, stays) - count < unit->size) {
      std::ranges::copy_if(unit->members, std::back_inserter(victims),
                           [&](const Tenant* member) { return stays(member) && !named.contains(member); });
    }
  }
  return victims;
}

bool Engine::MayStop(JobId victim, std::span<const JobId> others, Budgets& budgets) {
  const auto may_go = [&](const Tenant* pod) {
    return pod->stage == Stage::kBound && pod->spared_until <= books_.now() && pod->intent.preemptible;
  };
  const Part& part = books_.part(victim);
  if (part.kind != Part::Kind::kRunning) {
    return false;
  }
  const Tenant& lead = *part.members[0];
  if (lead.unit->members.size() == 1 && !budgets.Cover(lead)) {
    return may_go(&lead);
  }
  // Only jobs of its namespace can share its gang or a budget.
  std::vector<JobId> jobs{victim};
  std::size_t named = part.members.size();
  for (const JobId other : others) {
    if (const Part& beside = books_.part(other);
        beside.kind == Part::Kind::kRunning && beside.members[0]->pod->name_space == lead.pod->name_space) {
      jobs.push_back(other);
      named += beside.members.size();
    }
  }
  const std::vector<const Tenant*> pods = VictimsOf(jobs);
  if (pods.size() > named && !takes_whole_gangs_) {
    spared_a_gang_ = true;
    return false;
  }
  if (!std::ranges::all_of(pods, may_go)) {
    return false;
  }
  const bool is_allowed = budgets.Allow(pods);
  if (!is_allowed) {
    lowest_protected_ = std::min(lowest_protected_, lead.intent.priority);
  }
  return is_allowed;
}

std::vector<Engine::Start> Engine::StartsOf(const scheduling::Decisions& decisions) {
  std::map<JobId, std::vector<Promise::Victim>> victims;
  std::vector<JobId> stopped;
  std::set<const Tenant*> doomed;
  for (const auto& [job, cause, in_favour_of] : decisions.stops) {
    stopped.push_back(job);
    const bool is_alone = books_.part(job).members[0]->unit->members.size() == 1;
    for (const Tenant* tenant : VictimsOf(is_alone ? std::span<const JobId>(&stopped.back(), 1) : stopped)) {
      if (doomed.insert(tenant).second) {
        victims[in_favour_of].push_back({tenant->pod, NameOf(cause)});
      }
    }
    if (const std::string& owner = books_.part(job).members[0]->pod->owner.uid;
        cause == StopCause::kReclaim && !owner.empty()) {
      books_.NoteReclaim(owner);
    }
  }
  std::vector<Start> starts;
  for (const JobId job : decisions.starts) {
    const Part& part = books_.part(job);
    if (part.kind == Part::Kind::kWaiting) {
      starts.push_back({part.members, books_.world().state.job(job).seats, std::move(victims[job])});
    }
  }
  // The units of stopped jobs are told to the core anew, as pods that are leaving.
  std::vector<Unit*> units;
  units.reserve(stopped.size());
  for (const JobId job : stopped) {
    const Tenant& first = *books_.part(job).members[0];
    units.push_back(first.unit);
    if (books_.world().state.job(job).phase == scheduling::Phase::kRunning) {
      books_.KeepBerth(job, first.pod->owner.uid);
    }
  }
  std::ranges::for_each(units, [&](Unit* unit) { books_.Touch(*unit); });
  for (const Tenant* tenant : doomed) {
    books_.SetDoomed(*books_.Find(*tenant->pod), true);
  }
  return starts;
}

void Engine::Begin(const Start& start, Actions& actions) {
  const auto is_ready = [](const Tenant* member) { return member->ask.drafts.empty() && member->ask.awaited.empty(); };
  books_.Touch(*start.members[0]->unit);
  if (start.victims.empty() && std::ranges::all_of(start.members, is_ready) && AreFree(start.seats)) {
    Bind(start.members, start.seats, actions);
    return;
  }
  const auto promise = std::make_shared<Promise>(books_.now(), books_.now(), start.victims);
  for (std::size_t i = 0; i < start.members.size(); ++i) {
    Tenant& member = *start.members[i];
    member.promise = promise;
    member.promised = start.seats[i];
    books_.SetStage(member, Stage::kPromised, books_.world().site[start.seats[i].node].name);
  }
}

void Engine::Decide(Actions& actions) {
  scheduling::State& state = books_.world().state;
  has_untold_ = true;
  refusals_.clear();
  review_ = kDistantFuture;
  if (!state.has_waiting()) {
    spared_a_gang_ = false;
    return;
  }
  Budgets budgets(books_);
  takes_whole_gangs_ = std::exchange(spared_a_gang_, false);
  lowest_protected_ = INT32_MAX;
  state.SetGuard([&](JobId victim, std::span<const JobId> others) { return MayStop(victim, others, budgets); });
  const scheduling::Decisions decisions = scheduling::Decide(state, books_.now());
  state.SetGuard(nullptr);
  review_ = spared_a_gang_ ? books_.now() : decisions.review;
  for (scheduling::Refusal refusal : decisions.refusals) {
    refusals_[state.job(refusal.job).request] = refusal;
  }
  for (const Start& start : StartsOf(decisions)) {
    Begin(start, actions);
  }
  books_.Sync();
}

void Engine::ReleaseGangs(Actions& actions) {
  for (const auto& [key, unit] : std::map(books_.short_gangs())) {
    const auto is_busy = [&](const Tenant* member) {
      return member->stage == Stage::kPromised || member->stage == Stage::kBinding ||
             member->spared_until > books_.now();
    };
    if (books_.now() < *unit->short_since + books_.settings().gang_timeout || !HasBroken(*unit) ||
        std::ranges::any_of(unit->members, is_busy)) {
      continue;
    }
    Eviction& eviction = actions.evictions.emplace_back();
    for (Tenant* member : unit->members) {
      if (member->actual && !member->is_leaving()) {
        eviction.pods.push_back(member->pod);
        eviction.causes.push_back("gang");
        eviction.message = fmt::format("Its gang {} has been {} short of its {} for {}, so the rest is released.",
                                       Quoted(member->intent.gang), unit->missing, unit->size,
                                       FormatDuration(books_.now() - *unit->short_since));
        books_.SetDoomed(*member, true);
      }
    }
  }
  books_.Sync();
}

Actions Engine::Step() {
  Actions actions{.warnings = books_.TakeWarnings()};
  KeepPromises(actions);
  if (books_.TakeNews() || books_.now() >= review_) {
    Decide(actions);
    KeepPromises(actions);
  }
  ReleaseGangs(actions);
  for (const auto& [key, errand] : books_.sent()) {
    actions.errands.push_back(errand);
  }
  const bool is_watching = !books_.promised_jobs().empty() || !books_.short_gangs().empty() || !books_.sent().empty();
  next_look_ = is_watching ? books_.now() + kLookAgain : kDistantFuture;
  has_untold_ |= is_watching;
  return actions;
}

Time Engine::next_step() const {
  return books_.has_news() ? books_.now() : std::min({review_, next_look_, books_.next_alarm()});
}

Actions Engine::Tell() {
  Actions actions{.are_all_notices = true};
  pending_by_reason_.clear();
  for (const auto& [tenant, notice] : Reasons(books_, refusals_, lowest_protected_).ForAll()) {
    ++pending_by_reason_[notice.reason];
    if (notice.message.empty()) {
      continue;
    }
    if (notice != tenant->pod->notice) {
      actions.notices.push_back({tenant->pod, notice});
    }
    // Devices that were allocated for a start that fell through would tie the pod to their node.
    for (const auto& claim : tenant->stage == Stage::kWaiting ? tenant->ask.own_claims : decltype(Ask::own_claims)()) {
      actions.errands.push_back({.kind = Errand::Kind::kRelease, .pod = tenant->pod, .device_claim = claim});
    }
  }
  for (const Errand& errand : actions.errands) {
    books_.NoteSent(errand);
  }
  books_.Sync();
  has_untold_ = !actions.notices.empty() || !actions.errands.empty();
  return actions;
}

void Engine::Humble(Unit& unit) {
  if (!std::exchange(unit.has_evicted, false)) {
    return;
  }
  books_.Touch(unit);
  unit.meek_until = books_.now() + kFirstMeekness * (std::int64_t{1} << (2 * std::min(unit.letdowns++, kMostLetdowns)));
  books_.Wake(unit, unit.meek_until);
}

void Engine::SetBack(Unit& unit, Duration pause, kube::Notice why) {
  books_.Touch(unit);
  unit.not_before = books_.now() + pause;
  unit.setback = std::move(why);
  books_.Wake(unit, unit.not_before);
}

bool Engine::Confirm(const Binding& binding) {
  Tenant* tenant = books_.Find(*binding.pod);
  if (tenant == nullptr || tenant->stage != Stage::kBinding || tenant->node != binding.node) {
    return false;
  }
  bool holds =
      tenant->actual && !tenant->pod->deleted && tenant->ask.obstacle.reason.empty() && tenant->ask.drafts.empty();
  if (holds) {
    Occupancy& actual = books_.world().actual;
    actual.Give(*tenant->actual);
    holds = actual.Allow(*tenant->actual);
    actual.Take(*tenant->actual);
  }
  if (!holds) {
    books_.Touch(*tenant->unit);
    books_.SetStage(*tenant, Stage::kWaiting);
    books_.Sync();
  }
  return holds;
}

bool Engine::Confirm(const Eviction& eviction) {
  const Tenant* taker = eviction.in_favour_of ? books_.Find(*eviction.in_favour_of) : nullptr;
  if (!eviction.promise || (taker != nullptr && taker->promise == eviction.promise)) {
    return true;
  }
  for (const PodPtr& pod : eviction.pods) {
    if (Tenant* tenant = books_.Find(*pod)) {
      books_.SetDoomed(*tenant, false);
    }
  }
  books_.Sync();
  return false;
}

void Engine::Refused(const Binding& binding, const std::string& problem) {
  if (Tenant* tenant = books_.Find(*binding.pod); tenant != nullptr && tenant->stage == Stage::kBinding) {
    SetBack(*tenant->unit, kPauseAfterError, {reason::kSchedulerError, "The API server refused a binding: " + problem});
    Humble(*tenant->unit);
    books_.SetStage(*tenant, Stage::kWaiting);
    books_.Sync();
  }
}

void Engine::Refused(const Errand& errand, const std::string& problem) {
  // The server compares a claim's opaque parameters byte for byte with its own rewriting of them as JSON, so that a
  // claim which was sent with spaces in them takes no change but to its status.
  if (errand.kind == Errand::Kind::kProtect && problem.contains("spec: Invalid value")) {
    books_.DoWithoutFinalizer(errand.device_claim->key());
  } else if (Tenant* tenant = books_.Find(*errand.pod); tenant != nullptr && tenant->stage == Stage::kPromised) {
    SetBack(*tenant->unit, kPauseAfterError,
            {reason::kSchedulerError, "The API server refused a change to a claim: " + problem});
    Humble(*tenant->unit);
    books_.Break(*tenant->promise);
  }
  if (errand.kind == Errand::Kind::kAllocate || errand.kind == Errand::Kind::kRelease) {
    books_.ForgetSent(errand.device_claim->key());
  }
  books_.Sync();
}

void Engine::Refused(const Eviction& eviction) {
  for (const PodPtr& pod : eviction.pods) {
    if (Tenant* tenant = books_.Find(*pod)) {
      books_.SetDoomed(*tenant, false);
      tenant->spared_until = books_.now() + kSparedAfterRefusal;
      books_.Wake(*tenant->unit, tenant->spared_until);
    }
  }
  if (Tenant* tenant = eviction.in_favour_of ? books_.Find(*eviction.in_favour_of) : nullptr;
      tenant != nullptr && tenant->promise == eviction.promise) {
    tenant->unit->has_evicted = false;
    books_.Touch(*tenant->unit);
    books_.Break(*tenant->promise);
  }
  books_.Sync();
}

}  // namespace unidle::live
