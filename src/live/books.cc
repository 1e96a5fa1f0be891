#include "live/books.h"

#include "base/amounts.h"

namespace unidle::live {
namespace {

constexpr std::size_t kMostOwners = 10'000;
constexpr std::size_t kSpareDescriptions = 20'000;

bool ChangesShape(const Ref& ref) {
  return ref.type == kTypeOf<kube::Node> || ref.type == kTypeOf<kube::Namespace> ||
         ref.type == kTypeOf<kube::VolumeLimits> || ref.type == kTypeOf<kube::DeviceSlice> ||
         ref.type == kTypeOf<kube::Queue> || ref.type == kTypeOf<kube::QueueMap>;
}

std::size_t SizeOf(const World& world) {
  return world.catalog.size() + world.catalog.tallies().size() * 20 + world.stock.entries() +
         world.state.descriptions();
}

}  // namespace

Books::Books(Mirror& mirror, const Settings& settings, Usage usage, Time now)
    : mirror_(mirror), settings_(settings), now_(now), began_(now), usage_(std::move(usage)) {
  mirror_.TakeChanges();
  for (const auto& [key, pod] : mirror_.All<Pod>()) {
    AbsorbPod(key);
  }
  Rebuild();
  for (auto& [key, tenant] : tenants_) {
    const Pod& pod = *tenant.pod;
    const Maybe<Time> until = pod.has_ended() ? pod.finished : now;
    if (tenant.is_ours && pod.scheduled && until > pod.scheduled && tenant.ask.need.terms != 0) {
      Tenants members{&tenant};
      world_->state.Learn(Describe(members, Part::Kind::kRunning), *until - *pod.scheduled, pod.has_ended());
    }
  }
}

Tenant* Books::Find(const Pod& pod) {
  const auto found = tenants_.find(pod.key());
  return found != tenants_.end() && found->second.pod->uid == pod.uid ? &found->second : nullptr;
}

bool Books::IsStuck(const Tenant& tenant) const {
  return tenant.pod->deleted && now_ >= *tenant.pod->deleted + kStuckAfter;
}

Books::Usage Books::PastUsage() const {
  Usage usage;
  const std::vector<std::string>& names = world_->queues.names();
  for (scheduling::QueueId queue = 1; queue < names.size(); ++queue) {
    usage[names[queue]] = world_->state.queues().UsageOf(queue, now_) / placement::kWhole;
  }
  return usage;
}

Time Books::next_alarm() const {
  Time next = alarms_.empty() ? kDistantFuture : alarms_.begin()->first;
  for (const auto& [node, until] : closed_) {
    next = std::min(next, until);
  }
  return next;
}

void Books::Rebuild() {
  if (world_) {
    usage_ = PastUsage();
  }
  auto fresh = std::make_unique<World>(mirror_, settings_, world_ ? world_->state.lessons() : scheduling::Lessons());
  world_ = std::move(fresh);
  asker_.emplace(*world_, claims_, watched_keys_);
  ++editions_;
  is_outdated_ = false;
  gpu_milli_ = world_->GpuMilli();
  others_milli_ = 0;
  parts_.clear();
  free_jobs_ = {};
  promised_jobs_.clear();
  claimed_.clear();
  const std::vector<std::string>& names = world_->queues.names();
  for (scheduling::QueueId queue = 1; queue < names.size(); ++queue) {
    world_->state.SetUsage(queue, usage_[names[queue]] * placement::kWhole, now_);
  }
  for (const auto& [name, node] : mirror_.All<kube::Node>()) {
    if (node->closed_until > Maybe<Time>(now_)) {
      closed_[name] = *node->closed_until;
    } else if (const auto closed = closed_.find(name);
               closed != closed_.end() && closed->second > now_ + kClosedAfterRejection) {
      closed_.erase(closed);
    }
  }
  for (auto& [uid, owner] : owners_) {
    owner.berths.clear();
  }
  for (auto& [key, tenant] : tenants_) {
    tenant.actual.reset();
    tenant.promised = {};
  }
  for (auto& [key, unit] : units_) {
    unit.jobs.clear();
    unit.occupied.clear();
    unit.lent.clear();
    Touch(unit);
  }
  for (const auto& [key, claim] : mirror_.All<kube::DeviceClaim>()) {
    AbsorbClaim(key);
  }
  Sync();
  size_when_built_ = SizeOf(*world_);
  has_news_ = true;
}

bool Books::IsOutdated() const {
  return std::ranges::any_of(mirror_.changes().refs, ChangesShape) ||
         SizeOf(*world_) > 2 * size_when_built_ + kSpareDescriptions;
}

void Books::Refresh(Time now) {
  now_ = now;
  is_outdated_ = IsOutdated();
  const Changes changes = mirror_.TakeChanges();
  for (const PodPtr& pod : changes.buried) {
    if (Tenant* tenant = Find(*pod)) {
      Update(*tenant, pod);
      tenant->unit->lost_member |= tenant->is_placed();
    }
  }
  for (const Ref& ref : changes.refs) {
    Absorb(ref);
  }
  RingAlarms();
  if (is_outdated_) {
    Rebuild();
  }
  Sync();
}

void Books::Absorb(const Ref& ref) {
  if (ref.type == kTypeOf<Pod>) {
    AbsorbPod(ref.key);
    return;
  }
  has_news_ |= ref.type == kTypeOf<kube::Budget>;
  if (ref.type == kTypeOf<kube::DeviceClaim>) {
    AbsorbClaim(ref.key);
  } else if (ref.type == kTypeOf<kube::Volume>) {
    asker_->ForgetVolumes();
    Reconsider({ref.type, ""});
  }
  Reconsider(ref);
}

// A write that names a version can no longer land once the claim has another.
void Books::AbsorbClaim(const std::string& key) {
  const auto claim = mirror_.Find<kube::DeviceClaim>(key);
  if (const auto sent = claims_.sent.find(key);
      sent != claims_.sent.end() && (!claim || claim->version != sent->second.device_claim->version)) {
    claims_.sent.erase(sent);
  }
  if (!claim) {
    claims_.unprotected.erase(key);
  }
  const auto allocation = claim ? asker_->AllocationOf(*claim) : std::nullopt;
  const PicksId picks = allocation ? world_->stock.Intern(world_->stock.PicksOf(*allocation)) : 0;
  const PicksId before = std::exchange(claimed_[key], picks);
  for (Occupancy* view : {&world_->actual, &world_->planned}) {
    view->ChangePicks(before, -1);
    view->ChangePicks(picks, 1);
  }
  has_news_ |= picks != before;
  if (picks == 0) {
    claimed_.erase(key);
  }
}

void Books::NoteSent(const Errand& errand) {
  const std::string key = errand.device_claim->key();
  claims_.sent.try_emplace(key, errand);
  Absorb({kTypeOf<kube::DeviceClaim>, key});
}

void Books::ForgetSent(const std::string& claim) {
  claims_.sent.erase(claim);
  Absorb({kTypeOf<kube::DeviceClaim>, claim});
}

void Books::DoWithoutFinalizer(const std::string& claim) {
  claims_.unprotected.insert(claim);
  Absorb({kTypeOf<kube::DeviceClaim>, claim});
}

void Books::RingAlarms() {
  if (alarms_.empty() || alarms_.begin()->first > now_) {
    return;
  }
  while (!alarms_.empty() && alarms_.begin()->first <= now_) {
    if (const auto unit = units_.find(alarms_.extract(alarms_.begin()).value().second); unit != units_.end()) {
      Touch(unit->second);
    }
  }
  for (auto& [uid, owner] : owners_) {
    if (owner.hurried_until <= now_) {
      FreeBerths(owner);
    }
  }
}

void Books::Touch(Unit& unit) {
  if (!std::exchange(unit.is_entered, false)) {
    return;
  }
  touched_.push_back(&unit);
  has_news_ = true;
  for (const scheduling::JobId job : std::exchange(unit.jobs, {})) {
    EndJob(job);
  }
  for (const placement::Seat& seat : std::exchange(unit.occupied, {})) {
    world_->state.Release(seat);
    others_milli_ -= world_->catalog.terms(seat.need.terms).gpus.milli();
  }
  for (const PicksId picks : std::exchange(unit.lent, {})) {
    world_->planned.ChangePicks(picks, 1);
  }
}

void Books::Sync() {
  while (!touched_.empty()) {
    std::set<std::string> nodes;
    for (const Tenant* tenant : promised_) {
      nodes.insert(tenant->node);
    }
    if (nodes != promised_nodes_) {
      for (const Tenant* leaver : leavers_) {
        if (nodes.contains(leaver->node) != promised_nodes_.contains(leaver->node)) {
          Touch(*leaver->unit);
        }
      }
      promised_nodes_ = std::move(nodes);
    }
    // What is on a node comes before what is promised there. Equal times are told apart by the order of creation.
    std::vector<std::pair<std::tuple<bool, Time, std::size_t, std::string_view, std::string_view>, Unit*>> order;
    for (Unit* unit : std::exchange(touched_, {})) {
      if (unit->members.empty()) {
        short_gangs_.erase(unit->key);
        units_.erase(std::string(unit->key));
        continue;
      }
      const Tenant& first = *unit->members[0];
      order.push_back({{std::ranges::count(unit->members, Stage::kPromised, &Tenant::stage) > 0, first.arrived,
                        first.pod->version.size(), first.pod->version, unit->key},
                       unit});
    }
    std::ranges::sort(order);
    const std::size_t promised = promised_.size();
    for (const auto& [key, unit] : order) {
      Enter(*unit);
    }
    // A promise that did not stand changes which pods are left out.
    for (const Tenant* leaver : promised_.size() == promised ? std::unordered_set<Tenant*>() : leavers_) {
      Touch(*leaver->unit);
    }
  }
  Tune();
}

void Books::Tune() {
  scheduling::State& state = world_->state;
  state.SetCapacity(std::max<std::int64_t>(gpu_milli_ - others_milli_, 0));
  const auto learnt = [&](double amount) {
    return appetite_.gpus > 0 ? std::optional(amount * placement::kWhole / appetite_.gpus) : std::nullopt;
  };
  const Reserve reserve{settings_.reserved_millicpus ? settings_.reserved_millicpus : learnt(appetite_.millicpus),
                        settings_.reserved_bytes ? settings_.reserved_bytes : learnt(appetite_.mebibytes * kMebibyte),
                        !settings_.reserved_millicpus, !settings_.reserved_bytes};
  world_->planned.SetReserve(reserve);
  world_->actual.SetReserve(reserve);
  std::erase_if(closed_, [&](const auto& entry) {
    const bool is_over = entry.second <= now_;
    if (const auto node = world_->site.Find(entry.first); node && state.fleet().is_open(*node) != is_over) {
      state.SetOpen(*node, is_over);
      has_news_ = true;
    }
    return is_over;
  });
  if (owners_.size() > kMostOwners) {
    std::erase_if(owners_,
                  [&](const auto& entry) { return entry.second.hurried_until <= now_ && entry.second.berths.empty(); });
  }
}

}  // namespace unidle::live
