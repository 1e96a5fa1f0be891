// Follows each pod from its first sight to its end.

#include <fmt/core.h>

#include "live/books.h"

namespace unidle::live {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHurry = 10min;
// A creation time is in whole seconds, so a pod that is seen about then takes its place in line from when it was seen.
constexpr Duration kPrompt = 2s;

bool AsksTheSame(const Pod& a, const Pod& b) {
  return static_cast<const kube::Meta&>(a) == b && a.demands == b.demands && a.volume_claims == b.volume_claims &&
         a.device_claims == b.device_claims && a.gated == b.gated && a.deadline == b.deadline &&
         a.has_ended() == b.has_ended();
}

// A pod on a node stays in its queue, and keeps what an object said of it that has since been deleted or spoilt.
Intent IntentOf(const Tenant& tenant, Lookup& lookup) {
  Intent intent = tenant.is_ours ? ReadIntent(*tenant.pod, lookup) : Intent();
  if (!tenant.is_placed()) {
    return intent;
  }
  intent.queue = tenant.intent.queue;
  return intent.sources < tenant.intent.sources || !intent.obstacle.reason.empty() ? tenant.intent : intent;
}

}  // namespace

void Books::AbsorbPod(const std::string& key) {
  PodPtr pod = mirror_.Find<Pod>(key);
  const bool is_ours = pod && (settings_.takes_every_pod || pod->scheduler == settings_.name);
  if (pod && !is_ours && (pod->node.empty() || pod->has_ended())) {
    pod = nullptr;
  }
  if (pod) {
    const std::size_t keys = watched_keys_.size();
    AddWatchedKeys(*pod->demands, watched_keys_);
    is_outdated_ |= watched_keys_.size() > keys;
  }
  if (const auto found = tenants_.find(key); found != tenants_.end()) {
    // Only a made-up pod can lose its node.
    if (pod && pod->uid == found->second.pod->uid && (!pod->node.empty() || found->second.pod->node.empty())) {
      Update(found->second, std::move(pod));
      return;
    }
    Dismiss(found->second);
    tenants_.erase(found);
  }
  if (pod) {
    tenants_[key].is_ours = is_ours;
    Admit(key, std::move(pod));
  }
}

void Books::Admit(const std::string& key, PodPtr pod) {
  Tenant& tenant = tenants_[key];
  tenant.pod = std::move(pod);
  const Pod& read = *tenant.pod;
  tenant.seen = now_;
  tenant.was_cut_short = read.deleted && !read.has_ended();
  tenant.arrived = now_ > began_ && now_ - read.created < kPrompt ? now_ : std::min(read.created, now_);
  tenant.began = std::min(read.scheduled.value_or(read.created), now_);
  Regroup(tenant);
  if (read.has_ended() || !read.node.empty()) {
    SetStage(tenant, read.has_ended() ? Stage::kEnded : Stage::kBound, read.node);
    if (now_ > began_ && read.has_ended()) {
      NoteEnd(tenant);
    }
  } else if (!read.notice.nominated_node.empty() && !settings_.takes_every_pod) {
    tenant.promise = std::make_shared<Promise>(Promise{.made = now_, .patience = now_, .is_ours = false});
    SetStage(tenant, Stage::kPromised, read.notice.nominated_node);
  } else {
    SetStage(tenant, Stage::kWaiting);
  }
}

void Books::Update(Tenant& tenant, PodPtr pod) {
  const bool same_place =
      pod->node.empty() || (tenant.is_placed() && pod->node == tenant.node) || tenant.stage == Stage::kEnded;
  if (same_place && AsksTheSame(*tenant.pod, *pod)) {
    tenant.pod = std::move(pod);
    // A pod can be evicted only once it is bound.
    if (tenant.stage == Stage::kBinding && !tenant.pod->node.empty()) {
      tenant.stage = Stage::kBound;
      has_news_ = true;
    }
    return;
  }
  const bool had_ended = tenant.stage == Stage::kEnded;
  tenant.pod = std::move(pod);
  Touch(*tenant.unit);
  tenant.was_cut_short |= !had_ended && (tenant.doomed || (tenant.pod->deleted && !tenant.pod->has_ended()));
  tenant.unit->lost_member |= tenant.is_placed() && tenant.was_cut_short;
  tenant.began = tenant.is_placed() ? tenant.began : now_;
  if (tenant.pod->has_ended() || !tenant.pod->node.empty()) {
    SetStage(tenant, tenant.pod->has_ended() ? Stage::kEnded : Stage::kBound, tenant.pod->node);
  }
  if (tenant.pod->has_ended() && !had_ended) {
    NoteEnd(tenant);
  }
  Regroup(tenant);
}

void Books::NoteEnd(Tenant& tenant) {
  const Pod& pod = *tenant.pod;
  tenant.unit->lost_member |= pod.phase == kube::PodPhase::kFailed;
  if (pod.rejection.empty() || pod.node.empty()) {
    return;
  }
  closed_[pod.node] = std::max(closed_[pod.node], now_ + kClosedAfterRejection);
  if (!pod.owner.uid.empty()) {
    Hurry(pod.owner.uid, kHurry);
  }
  warnings_.push_back(
      {tenant.pod, "KubeletRejected",
       fmt::format("The kubelet of {} refused it ({}); another scheduler may have taken the room first. {}", pod.node,
                   pod.rejection,
                   pod.owner.uid.empty() ? "It has no controller to replace it." : "Its replacement will go first.")});
}

void Books::Dismiss(Tenant& tenant) {
  Unit& unit = *tenant.unit;
  unit.succeeded += tenant.has_succeeded() ? 1 : 0;
  SetStage(tenant, Stage::kEnded);
  Touch(unit);
  Rely(tenant, {});
  Weigh(tenant, -1);
  std::erase(unit.members, &tenant);
}

void Books::Regroup(Tenant& tenant) {
  Lookup lookup{mirror_};
  tenant.intent = IntentOf(tenant, lookup);
  const std::string key = tenant.intent.gang_key.empty() ? "pod " + tenant.pod->uid : "gang " + tenant.intent.gang_key;
  if (tenant.unit != nullptr && tenant.unit->key != key) {
    Touch(*tenant.unit);
    std::erase(std::exchange(tenant.unit, nullptr)->members, &tenant);
  }
  if (tenant.unit == nullptr) {
    const auto [entry, is_new] = units_.try_emplace(key, Unit{.key = key, .is_entered = true});
    tenant.unit = &entry->second;
    tenant.unit->members.push_back(&tenant);
  }
  Touch(*tenant.unit);
  Rely(tenant, std::move(lookup.used));
}

void Books::Rely(Tenant& tenant, std::vector<Ref> used) {
  if (used == tenant.used) {
    return;
  }
  for (const Ref& ref : tenant.used) {
    if (const auto found = dependants_.find(ref);
        found != dependants_.end() && found->second.erase(&tenant) > 0 && found->second.empty()) {
      dependants_.erase(found);
    }
  }
  tenant.used = std::move(used);
  for (const Ref& ref : tenant.used) {
    dependants_[ref].insert(&tenant);
  }
}

void Books::Reconsider(const Ref& ref) {
  const auto found = dependants_.find(ref);
  for (Tenant* tenant : found == dependants_.end() ? Tenants() : Tenants(found->second.begin(), found->second.end())) {
    Lookup lookup{mirror_};
    if (!IsOfIntent(ref)) {
      Touch(*tenant->unit);
    } else if (IntentOf(*tenant, lookup) != tenant->intent) {
      Regroup(*tenant);
    }
  }
}

void Books::SetStage(Tenant& tenant, Stage stage, const std::string& node) {
  if (stage == Stage::kEnded && tenant.stage == Stage::kBound && tenant.intent.size > 1 && !tenant.doomed &&
      !tenant.has_succeeded() && tenant.pod->rejection.empty()) {
    tenant.unit->vacancies.push_back({tenant.pod, tenant.intent});
  }
  if (tenant.actual && (stage != Stage::kBound || node != tenant.node)) {
    world_->actual.Give(*std::exchange(tenant.actual, std::nullopt));
  }
  if (tenant.promise && stage != Stage::kPromised) {
    // Without this member, the others have no claim to the room.
    if (stage != Stage::kBinding) {
      Break(*tenant.promise);
    }
    tenant.promise.reset();
    tenant.was_provisioning = false;
  }
  if (const auto owner = stage == Stage::kBinding ? owners_.find(tenant.pod->owner.uid) : owners_.end();
      owner != owners_.end()) {
    --owner->second.hurried;
  }
  tenant.stage = stage;
  tenant.node = node;
  const auto file = [&](std::unordered_set<Tenant*>& set, bool belongs) {
    if (belongs) {
      set.insert(&tenant);
    } else {
      set.erase(&tenant);
    }
  };
  file(waiting_, stage == Stage::kWaiting);
  file(promised_, stage == Stage::kPromised);
  file(leavers_, tenant.is_leaving());
}

void Books::SetDoomed(Tenant& tenant, bool doomed) {
  tenant.doomed = doomed;
  Touch(*tenant.unit);
  if (tenant.is_leaving()) {
    leavers_.insert(&tenant);
  } else {
    leavers_.erase(&tenant);
  }
}

void Books::Break(Promise& promise) {
  if (std::exchange(promise.broken, true) || promise.evicting) {
    return;
  }
  for (const Promise::Victim& victim : promise.victims) {
    if (Tenant* tenant = Find(*victim.pod)) {
      SetDoomed(*tenant, false);
    }
  }
}

void Books::Weigh(Tenant& tenant, int sign) {
  if (tenant.ask.gpus.milli() > 0 && tenant.ask.need.millicpus < placement::kUnbounded && tenant.weighs == (sign < 0)) {
    appetite_.gpus += sign * static_cast<double>(tenant.ask.gpus.milli());
    appetite_.millicpus += sign * static_cast<double>(tenant.ask.need.millicpus);
    appetite_.mebibytes += sign * static_cast<double>(tenant.ask.need.memory_mib);
    tenant.weighs = sign > 0;
  }
}

}  // namespace unidle::live
