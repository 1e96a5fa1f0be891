#include "controller/schedule/writer.h"

#include <fmt/core.h>

#include "base/service.h"
#include "controller/schedule/calls.h"

namespace unidle::controller {
namespace {

using namespace std::chrono_literals;

constexpr int kMostPressing = 32;
constexpr int kMostOthers = 4;
constexpr int kMostFailures = 5;
constexpr std::size_t kMostEvents = 10'000;
constexpr Duration kRetryPause = 1s;
constexpr Duration kPauseAfterRefusal = 10s;
// A message that changes under the same reason is written this much later for each pod that waits.
constexpr Duration kPausePerPod = 50ms;

// Whether the same request may succeed later.
bool IsPassing(const KubeReply& reply) {
  return reply.status == 0 || reply.status == 401 || reply.status == 408 || reply.status >= 500 ||
         (reply.status == 429 && !reply.names_budget());
}

std::string TargetOf(const live::Errand& errand) {
  if (errand.device_claim) {
    return fmt::format("{} {} {}", errand.device_claim->uid, errand.device_claim->version,
                       static_cast<int>(errand.kind));
  }
  return errand.volume_claim->uid + " " + errand.volume_claim->version;
}

}  // namespace

Writer::~Writer() {
  for (const KubeApi::Id id : ids_) {
    api_.Cancel(id);
  }
}

void Writer::Send(KubeCall call, bool is_pressing, KubeApi::Done done) {
  int& in_flight = is_pressing ? pressing_in_flight_ : others_in_flight_;
  ++in_flight;
  if (is_pressing) {
    call.timeout = timeout_;
    call.path += fmt::format("?timeout={}ms", timeout_.count());
  }
  const auto id = ids_.emplace(ids_.end());
  *id = api_.Send(std::move(call), [this, id, &in_flight, done = std::move(done)](const KubeReply& reply) {
    ids_.erase(id);
    --in_flight;
    done(reply);
  });
}

void Writer::Later(Duration delay, Task task) {
  const auto id = ids_.emplace(ids_.end());
  *id = api_.After(delay, [this, id, task = std::move(task)] {
    ids_.erase(id);
    task();
  });
}

bool Writer::Claim(const std::string& what) {
  Time& quiet = quiet_until_.try_emplace(what, kDistantPast).first->second;
  if (quiet > Now()) {
    return false;
  }
  quiet = kDistantFuture;
  return true;
}

void Writer::Settle(const std::string& what, const KubeReply& reply) {
  const bool is_refused = !reply.ok() && !IsPassing(reply) && reply.status != 409;
  quiet_until_[what] = Now() + (is_refused || reply.ok() ? kPauseAfterRefusal : kRetryPause);
}

void Writer::Record(live::Warning event, bool is_warning) {
  std::deque<Task>& lane = is_warning ? warnings_ : events_;
  if (lane.size() == kMostEvents) {
    lane.pop_front();
  }
  lane.emplace_back([this, event = std::move(event), is_warning, now = Now()] {
    Send(EventCall(event, is_warning, engine_.books().settings().name, now), false, [](const KubeReply&) {});
  });
}

void Writer::NoteBound(const live::Binding& binding) {
  ++counters_.bindings;
  counters_.binding_seconds.Add(Seconds(Now() - binding.seen));
  const std::string message = fmt::format("Bound {} to {}", binding.pod->key(), binding.node);
  Log(message);
  Record({binding.pod, "Scheduled", message}, false);
}

// After a 404 or a 409 the watch is about to show what became of the pod, and then Confirm ends the attempts.
void Writer::Bind(Attempt attempt) {
  if (!engine_.Confirm(attempt.binding)) {
    const live::Tenant* tenant = engine_.books().Find(*attempt.binding.pod);
    if (attempt.may_have_landed && tenant != nullptr && tenant->pod->node == attempt.binding.node) {
      NoteBound(attempt.binding);
    }
    return;
  }
  Send(BindingCall(attempt.binding), true, [this, attempt](const KubeReply& reply) mutable {
    if (reply.ok()) {
      NoteBound(attempt.binding);
      return;
    }
    attempt.may_have_landed |= reply.status == 0 || reply.status >= 500;
    attempt.failures += reply.status == 500 ? 1 : 0;
    if ((IsPassing(reply) || reply.status == 404 || reply.status == 409) && attempt.failures < kMostFailures) {
      Later(reply.status == 429 ? Duration{} : kRetryPause, [this, attempt] { bindings_.push_front(attempt); });
      return;
    }
    Log(fmt::format("Could not bind {}: {}", attempt.binding.pod->key(), reply.problem));
    engine_.Refused(attempt.binding, reply.problem);
  });
}

void Writer::NoteEvicted(const live::Eviction& eviction, std::size_t index) {
  ++counters_.evictions[eviction.causes[index]];
  Log(fmt::format("{}: {}", eviction.pods[index]->key(), eviction.message));
  Record({eviction.pods[index], eviction.in_favour_of ? "Preempted" : "GangReleased", eviction.message}, true);
}

void Writer::EvictOne(const std::shared_ptr<Batch>& batch, std::size_t index, bool dry_run, int failures) {
  const live::PodPtr& pod = batch->eviction.pods[index];
  Send(EvictionCall(*pod, dry_run), true, [=, this](const KubeReply& reply) {
    if (!reply.ok() && !IsGone(reply) && (IsPassing(reply) || reply.status == 409) && failures < kMostFailures) {
      Later(kRetryPause,
            [=, this] { pressing_.emplace_back([=, this] { EvictOne(batch, index, dry_run, failures + 1); }); });
      return;
    }
    if (reply.ok() && !dry_run) {
      NoteEvicted(batch->eviction, index);
    } else if (!reply.ok() && !IsGone(reply)) {
      Log(fmt::format("Could not evict {}: {}", pod->key(), reply.problem));
      batch->is_refused = true;
    }
    if (--batch->unanswered > 0) {
      return;
    }
    if (batch->is_refused) {
      engine_.Refused(batch->eviction);
    } else if (dry_run) {
      Evict(batch, false);
    }
  });
}

void Writer::Evict(const std::shared_ptr<Batch>& batch, bool dry_run) {
  pressing_.emplace_back([=, this] {
    if (!engine_.Confirm(batch->eviction)) {
      return;
    }
    batch->unanswered = batch->eviction.pods.size();
    for (std::size_t index = batch->unanswered; index-- > 0;) {
      pressing_.emplace_front([=, this] { EvictOne(batch, index, dry_run, 0); });
    }
  });
}

void Writer::Run(const live::Errand& errand) {
  Send(ErrandCall(errand), true, [this, errand](const KubeReply& reply) {
    // A claim's own version does not show that its volume has gone to another.
    quiet_until_[TargetOf(errand)] = Now() + kRetryPause;
    if (!reply.ok() && !IsPassing(reply) && reply.status != 409 && reply.status != 404) {
      Log(fmt::format("Could not change a claim of {}: {}", errand.pod->key(), reply.problem));
      engine_.Refused(errand, reply.problem);
    }
  });
}

void Writer::Tell(const live::NoticeChange& change, bool is_pressing) {
  const kube::Notice& shown = change.pod->notice;
  const bool is_new = shown.reason != change.notice.reason || shown.nominated_node != change.notice.nominated_node;
  const std::string version = change.pod->uid + " " + change.pod->version;
  const live::Tenant* tenant = engine_.books().Find(*change.pod);
  const auto told = quiet_until_.find(change.pod->uid);
  if (tenant == nullptr || tenant->is_placed() || tenant->pod->version != change.pod->version ||
      (!is_new && told != quiet_until_.end() && told->second > Now()) || !Claim(version)) {
    return;
  }
  quiet_until_[change.pod->uid] =
      Now() + kRetryPause + kPausePerPod * static_cast<std::int64_t>(engine_.books().waiting().size());
  Send(NoticeCall(change, Now()), is_pressing, [=, this](const KubeReply& reply) {
    Settle(version, reply);
    if (reply.ok() && (is_new || change.notice.reason != live::reason::kUnschedulable)) {
      Record({change.pod, "FailedScheduling", change.notice.message}, true);
    } else if (!reply.ok() && !IsPassing(reply) && reply.status != 409 && reply.status != 404) {
      Log(fmt::format("Could not say why {} waits: {}", change.pod->key(), reply.problem));
    }
  });
}

void Writer::Add(live::Actions actions) {
  for (live::Binding& binding : actions.bindings) {
    bindings_.push_back({std::move(binding)});
  }
  for (live::Eviction& eviction : actions.evictions) {
    // Unless all can go, none should.
    const bool dry_run = eviction.pods.size() > 1;
    Evict(std::make_shared<Batch>(std::move(eviction)), dry_run);
  }
  for (live::Errand& errand : actions.errands) {
    if (Claim(TargetOf(errand))) {
      pressing_.emplace_back([this, errand = std::move(errand)] { Run(errand); });
    }
  }
  if (actions.are_all_notices) {
    notices_.clear();
  }
  for (live::NoticeChange& change : actions.notices) {
    if (change.notice.nominated_node != change.pod->notice.nominated_node) {
      pressing_.emplace_back([this, change = std::move(change)] { Tell(change, true); });
    } else {
      notices_.push_back(std::move(change));
    }
  }
  for (live::Warning& warning : actions.warnings) {
    ++counters_.rejections;
    Log(fmt::format("{}: {}", warning.pod->key(), warning.message));
    Record(std::move(warning), true);
  }
}

void Writer::Pump() {
  const auto next = [](auto& lane) {
    auto first = std::move(lane.front());
    lane.pop_front();
    return first;
  };
  if (api_.is_throttled()) {
    return;
  }
  while (pressing_in_flight_ < kMostPressing && (!pressing_.empty() || !bindings_.empty())) {
    pressing_.empty() ? Bind(next(bindings_)) : next(pressing_)();
  }
  // An event costs the API server as much as a binding, so under load only a trickle of what explains gets through.
  while (others_in_flight_ < (is_busy() ? 1 : kMostOthers)) {
    if (!notices_.empty()) {
      Tell(next(notices_), false);
    } else if (!warnings_.empty()) {
      next(warnings_)();
    } else if (!events_.empty() && !is_busy()) {
      next(events_)();
    } else {
      break;
    }
  }
  if (const Time now = Now(); now >= next_purge_) {
    std::erase_if(quiet_until_, [&](const auto& entry) { return entry.second <= now; });
    next_purge_ = now + kPauseAfterRefusal;
  }
}

void Writer::WindDown() {
  bindings_.erase(std::ranges::find_if(bindings_, [](const Attempt& attempt) { return !attempt.binding.continues; }),
                  bindings_.end());
  notices_.clear();
}

}  // namespace unidle::controller
