// Describes some of a unit's pods to the core as one job.

#include <utility>

#include "base/text.h"
#include "live/books.h"

namespace unidle::live {
namespace {

using namespace std::chrono_literals;
using Kind = Part::Kind;

constexpr std::size_t kMostNumbered = 200'000;
constexpr Duration kBerthKept = 2min;

}  // namespace

std::uint32_t Books::Numbered(std::string name) {
  if (numbers_.size() >= kMostNumbered && !numbers_.contains(name)) {
    return 0;
  }
  return numbers_.try_emplace(std::move(name), numbers_.size() + 1).first->second;
}

scheduling::RequestId Books::Describe(Tenants& members, Kind kind, bool first) {
  const Tenant& lead = *members[0];
  const bool is_movable = kind == Kind::kWaiting || kind == Kind::kPromised || lead.intent.checkpoint_cost;
  const auto follows_others = [&](const Tenant* member) {
    return is_movable && members.size() > 1 && !world_->catalog.Prepared(member->ask.need.terms).is_own_kind;
  };
  const auto choices = [&](const Tenant* member) {
    return is_movable && members.size() > 1 ? world_->catalog.Prepared(member->ask.need.terms).filter->allowed : 0;
  };
  std::ranges::stable_sort(members, {}, [&](const Tenant* member) {
    const placement::Need& need = member->ask.need;
    return std::tuple(follows_others(member), choices(member), -need.gpus, -need.millicpus, need.terms);
  });
  placement::Gang gang;
  scheduling::Request request{.limit = lead.pod->deadline,
                              .priority = lead.intent.priority,
                              .preemptible = settings_.preempts,
                              .checkpoint_cost = lead.intent.checkpoint_cost,
                              .first = first};
  std::int64_t millicpus = 0;
  std::int64_t bytes = 0;
  for (const Tenant* member : members) {
    placement::Need& need = gang.members.emplace_back(member->ask.need);
    need.reach = is_movable ? world_->ReachOf(need.terms).value_or(placement::kEverywhere) : placement::kEverywhere;
    gang.uncarded_milli += member->ask.gpus.uncarded;
    millicpus += need.millicpus;
    bytes = std::min(bytes + kube::AmountOf(member->pod->demands->requests, "memory"), INT64_MAX / 4);
    request.limit =
        request.limit && member->pod->deadline ? std::max(request.limit, member->pod->deadline) : Maybe<Duration>();
    request.priority = std::max(request.priority, member->intent.priority);
    request.preemptible &= member->intent.preemptible;
    request.checkpoint_cost = member->intent.checkpoint_cost ? request.checkpoint_cost : Maybe<Duration>();
    request.meek |= !member->pod->preempts;
  }
  if (!lead.intent.topology.empty()) {
    gang.level = world_->site.LevelOf(lead.intent.topology);
    gang.confined = lead.intent.confined;
  } else if (const auto& affinity = lead.pod->demands->affinity; members.size() > 1 && !affinity.empty()) {
    gang.level = world_->site.LevelOf(affinity[0].topology_key);
  }
  if (kind == Kind::kLeaving) {
    return world_->state.Describe(
        {.gang = world_->state.Describe(gang), .priority = INT32_MAX, .preemptible = true, .leaving = true});
  }
  request.gang = world_->state.Describe(gang);
  const auto queue = world_->queues.QueueOf(*lead.pod, lead.intent);
  // Nobody knows what protects a pod whose queue or labels cannot be read.
  request.preemptible &= queue && lead.intent.obstacle.reason.empty();
  request.checkpoint_cost = request.preemptible ? request.checkpoint_cost : Maybe<Duration>();
  request.queue = queue.value_or(scheduling::kRootQueue);
  request.meek |= lead.unit->meek_until > now_;
  request.charges = world_->queues.Charges(request.queue, millicpus, bytes);
  if (settings_.order == scheduling::Order::kUnidle) {
    std::string family = lead.pod->owner.name.empty() ? lead.pod->name : lead.pod->owner.name;
    std::erase_if(family, IsDigit);
    request.user = Numbered(lead.pod->name_space);
    request.family = Numbered(lead.pod->name_space + "/" + family);
  }
  return world_->state.Describe(request);
}

scheduling::JobId Books::NewJob(Kind kind, const Tenants& members) {
  auto job = static_cast<scheduling::JobId>(parts_.size());
  if (free_jobs_.empty()) {
    parts_.emplace_back();
  } else {
    job = free_jobs_.top();
    free_jobs_.pop();
  }
  parts_[job] = {kind, members};
  members[0]->unit->jobs.push_back(job);
  return job;
}

// On a node that is overfull it takes the cards that are left. The planned view still counts all that it asks for.
placement::Seat Books::SeatFor(const Ask& ask, NodeId node) {
  const placement::Machine& machine = world_->state.fleet()[node];
  placement::Seat seat{.node = node, .need = ask.need};
  seat.need.gpus = std::min(seat.need.gpus, machine.untouched());
  machine.ChooseCards(seat);
  return seat;
}

void Books::Adopt(Tenants members, Kind kind) {
  const scheduling::RequestId request = Describe(members, kind);
  scheduling::State& state = world_->state;
  std::vector<placement::Seat> seats;
  Time began = kDistantPast;
  for (Tenant* member : members) {
    placement::Seat& seat = seats.emplace_back(SeatFor(member->ask, *world_->site.Find(member->node)));
    if (kind != Kind::kPromised) {
      seat.picks = member->ask.held;
      world_->planned.ChangePicks(member->unit->lent.emplace_back(seat.picks), -1);
    } else if (member->promised.picks != 0 && member->promised.need.terms == seat.need.terms &&
               member->promised.node == seat.node) {
      seat.picks = member->promised.picks;
    } else {
      world_->planned.Complete(seat);
    }
    member->promised = kind == Kind::kPromised ? seat : placement::Seat();
    began = std::max(began, kind == Kind::kPromised ? now_ : member->began);
    state.Occupy(seat);
  }
  std::ranges::for_each(seats, [&](const placement::Seat& seat) { state.Release(seat); });
  const scheduling::JobId job = NewJob(kind, members);
  const auto owner = owners_.find(members[0]->pod->owner.uid);
  state.Adopt(job, request, std::move(seats), began, now_, owner == owners_.end() ? 0 : owner->second.reclaims);
  if (kind == Kind::kPromised) {
    promised_jobs_.insert(job);
  }
}

void Books::Submit(Tenants members, bool first) {
  const auto owner = owners_.find(members[0]->pod->owner.uid);
  if (owner != owners_.end() && owner->second.hurried_until > now_ && owner->second.hurried > 0) {
    first = true;
    FreeBerths(owner->second);
  }
  const scheduling::RequestId request = Describe(members, Kind::kWaiting, first);
  std::optional<scheduling::Refusal> never = world_->state.WhyNever(request);
  if (!never && !std::ranges::all_of(members, [&](const Tenant* member) {
        return world_->ReachOf(member->ask.need.terms).has_value();
      })) {
    never = scheduling::Refusal{};
  }
  std::optional<scheduling::JobId> job;
  if (!never) {
    job = NewJob(Kind::kWaiting, members);
    world_->state.Submit(*job, request, now_, {}, now_ - std::ranges::min(members, {}, &Tenant::arrived)->arrived);
  }
  for (Tenant* member : members) {
    member->job = job;
    member->never = never;
  }
}

void Books::EndJob(scheduling::JobId job) {
  scheduling::State& state = world_->state;
  const Part part = std::exchange(parts_[job], {});
  const auto is_over = [](const Tenant* member) {
    return !member->doomed && (member->stage == Stage::kEnded || member->pod->has_ended() || member->pod->deleted);
  };
  if (state.job(job).phase == scheduling::Phase::kRunning && part.kind == Part::Kind::kRunning &&
      std::cmp_greater_equal(part.members.size(), part.members[0]->intent.size) &&
      std::ranges::any_of(part.members, is_over)) {
    state.Finish(job, now_);
  } else if (state.job(job).phase != scheduling::Phase::kAbsent) {
    state.Withdraw(job, now_);
  }
  promised_jobs_.erase(job);
  free_jobs_.push(job);
  has_news_ = true;
}

void Books::KeepBerth(scheduling::JobId job, const std::string& owner) {
  for (const Tenant* member : std::exchange(parts_[job], {Part::Kind::kBerth}).members) {
    std::erase(member->unit->jobs, job);
    Hurry(owner, kBerthKept);
  }
  owners_[owner].berths.push_back(job);
}

void Books::Hurry(const std::string& owner, Duration how_long) {
  Owner& hurried = owners_[owner];
  hurried.hurried = (hurried.hurried_until > now_ ? std::max(hurried.hurried, 0) : 0) + 1;
  hurried.hurried_until = now_ + how_long;
  alarms_.emplace(hurried.hurried_until, "");
}

void Books::FreeBerths(Owner& owner) {
  for (const scheduling::JobId job : std::exchange(owner.berths, {})) {
    EndJob(job);
  }
}

}  // namespace unidle::live
