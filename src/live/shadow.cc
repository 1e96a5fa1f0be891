#include "live/shadow.h"

#include <functional>

namespace unidle::live {
namespace {

constexpr int kMostRounds = 100;

// Steps until nothing more starts. Pods that are bound are put in the mirror so, as the API server would.
void Exhaust(Engine& engine, Mirror& mirror, Time now, const std::function<void(const Pod&)>& started) {
  for (int round = 0; round < kMostRounds; ++round) {
    engine.Refresh(now);
    const std::vector<Binding> bindings = engine.Step().bindings;
    for (const Binding& binding : bindings) {
      Pod bound = *binding.pod;
      bound.node = binding.node;
      bound.scheduled = now;
      bound.version.clear();
      started(bound);
      mirror.Put(std::move(bound));
    }
    if (bindings.empty() && engine.next_step() > now) {
      return;
    }
  }
}

void CountWaiting(const Tenant& tenant, Comparison::Side& side) {
  if (tenant.ask.gpus.milli() > 0 && !tenant.pod->gated && !tenant.pod->deleted) {
    ++side.waiting_pods;
    side.waiting_gpus += static_cast<double>(tenant.ask.gpus.milli()) / placement::kWhole;
  }
}

}  // namespace

Shadow::Shadow(Mirror& real, Settings settings, Time now)
    : real_(real), settings_(std::move(settings)), measured_(now) {
  settings_.takes_every_pod = true;
  settings_.preempts = false;
  settings_.gang_timeout = kDistantFuture.time_since_epoch();
  copy_ = real_;
  books_.emplace(real_, settings_, Books::Usage(), now);
  for (const auto& [key, pod] : real_.All<Pod>()) {
    copy_.Remove({kTypeOf<Pod>, key});
    if (!pod->node.empty()) {
      CopyPod(key);
    }
  }
  engine_.emplace(copy_, settings_, Books::Usage(), now);
  Settle(now);
  for (const auto& [key, pod] : real_.All<Pod>()) {
    CopyPod(key);
  }
  Settle(now);
}

bool Shadow::IsOurs(const Pod& pod) {
  const Tenant* tenant = books_->Find(pod);
  return tenant != nullptr && !pod.is_fixture() && pod.device_claims.empty() && !pod.deleted && !pod.has_ended() &&
         (pod.node.empty() ||
          (tenant->actual && tenant->ask.obstacle.reason.empty() && tenant->ask.drafts.empty() &&
           tenant->intent.obstacle.reason.empty() && !tenant->intent.lacks_owner &&
           books_->world().queues.QueueOf(pod, tenant->intent) &&
           // A node that has been cordoned or tainted keeps its pods, though it would not take them now.
           !books_->world().catalog.Prepared(tenant->ask.need.terms).filter->objections[tenant->actual->node]));
}

void Shadow::CopyPod(const std::string& key) {
  const PodPtr pod = real_.Find<Pod>(key);
  const PodPtr copied = copy_.Find<Pod>(key);
  const bool is_known = pod && copied && copied->uid == pod->uid;
  if (!pod || (pod->node.empty() && !IsOurs(*pod))) {
    copy_.Remove({kTypeOf<Pod>, key});
    return;
  }
  Pod copy = *pod;
  copy.version.clear();
  if (is_known && !copied->node.empty()) {
    copy.node = copied->node;
    copy.scheduled = copied->scheduled;
  } else if (IsOurs(*pod) || (is_known && (pod->deleted || pod->has_ended()))) {
    copy.node.clear();
    copy.phase = pod->has_ended() ? pod->phase : kube::PodPhase::kPending;
  }
  copy_.Put(std::move(copy));
}

void Shadow::Settle(Time now) {
  Exhaust(*engine_, copy_, now, [](const Pod&) {});
  comparison_.watched += now - measured_;
  const double hours = Hours(now - std::exchange(measured_, now));
  for (Comparison::Side* side : {&comparison_.actual, &comparison_.ours}) {
    side->allocated_gpu_hours += hours * side->census.allocated_gpus;
  }
  comparison_.actual.census = TakeCensus(books_->world());
  comparison_.ours.census = TakeCensus(engine_->books().world());
}

void Shadow::Follow(Time now) {
  const std::vector<Ref> refs = real_.changes().refs;
  books_->Refresh(now);
  books_->TakeWarnings();
  for (const Ref& ref : refs) {
    if (ref.type == kTypeOf<Pod>) {
      CopyPod(ref.key);
    } else {
      copy_.Copy(ref, real_);
    }
  }
  Settle(now);
}

Comparison Shadow::Conclude() {
  Comparison comparison = comparison_;
  for (const auto& [key, tenant] : books_->tenants()) {
    const Tenant* ours = engine_->books().Find(*tenant.pod);
    if (tenant.stage == Stage::kWaiting) {
      CountWaiting(tenant, comparison.actual);
    }
    if (tenant.stage != Stage::kEnded && (ours == nullptr || !ours->is_placed())) {
      CountWaiting(tenant, comparison.ours);
    }
    for (const kube::Notice* obstacle : {&tenant.intent.obstacle, &tenant.ask.obstacle}) {
      if (obstacle->reason == reason::kUnsupported && tenant.stage != Stage::kEnded) {
        ++comparison.unsupported[obstacle->message];
        break;
      }
    }
  }
  Mirror as_it_is = real_;
  Engine engine(as_it_is, settings_, {}, measured_);
  Exhaust(engine, as_it_is, measured_, [&](const Pod& pod) {
    if (const std::int64_t milli = engine.books().Find(pod)->ask.gpus.milli(); milli > 0) {
      comparison.startable.push_back(pod.key());
      comparison.startable_gpus += static_cast<double>(milli) / placement::kWhole;
    }
  });
  return comparison;
}

}  // namespace unidle::live
