#include "live/asker.h"

#include "base/input_limits.h"

namespace unidle::live {
namespace {

// No real label has a space in its key.
constexpr const char* kGangLabel = "unidle gang";

}  // namespace

void Asker::Reading::Wait(const std::string& message) {
  if (ask.obstacle.reason.empty()) {
    ask.obstacle = {reason::kWaitingForClaim, message};
  }
}

Ask Asker::Read(const PodPtr& pod, const Intent& intent, const Circumstances& circumstances, Lookup& lookup) {
  Reading reading{pod,
                  lookup,
                  circumstances.spoken_for,
                  {.demands = pod->demands, .name_space = pod->name_space, .leaving = circumstances.leaving}};
  Terms& terms = reading.terms;
  terms.gpus = CountGpus(pod->demands->requests, world_.site.most_replicas());
  std::ranges::copy_if(pod->labels, std::back_inserter(terms.labels),
                       [&](const auto& label) { return watched_keys_.contains(label.first); });
  if (intent.confined && !circumstances.leaving) {
    const std::string& gang = intent.gang_key.empty() ? pod->uid : intent.gang_key;
    terms.labels.emplace_back(kGangLabel, gang);
    std::ranges::sort(terms.labels);
    terms.affinity.push_back({.pods = {{{kGangLabel, kube::Operator::kIn, {gang}}}},
                              .namespaces = {pod->name_space},
                              .topology_key = intent.topology});
  }
  if (!intent.node_pool.empty()) {
    const kube::Selector pool{{{"kai.scheduler/node-pool", kube::Operator::kIn, {intent.node_pool}}}};
    terms.ties.push_back({{{pool}}, "its node pool"});
  }
  if (circumstances.avoided != nullptr && !circumstances.avoided->empty()) {
    const kube::Selector others{{{"", kube::Operator::kNotIn, *circumstances.avoided, true}}};
    terms.ties.push_back({{{others}}, "its volume's provisioner"});
  }
  for (const kube::ClaimRef& ref : pod->volume_claims) {
    ReadVolumeClaim(ref, reading);
  }
  for (const kube::ClaimRef& ref : pod->device_claims) {
    ReadDeviceClaim(ref, reading);
  }
  terms.spares_gpus =
      terms.gpus.milli() == 0 && pod->device_claims.empty() && !circumstances.gang_has_gpus && !terms.NamesNodes();

  Ask& ask = reading.ask;
  ask.gpus = terms.gpus;
  const auto cards = static_cast<int>(std::min<std::int64_t>(terms.gpus.cards, placement::kMostCards + 1));
  ask.need = {.millicpus = std::min(kube::AmountOf(pod->demands->requests, "cpu"), placement::kUnbounded),
              .memory_mib = kube::AmountOf(pod->demands->requests, "memory") / static_cast<std::int64_t>(limits::kMib),
              .gpus = cards,
              .milli = cards > 0 ? placement::kWhole : 0,
              .terms = world_.catalog.Intern(std::move(terms))};
  return std::move(ask);
}

Errand Finish(const Ask::Draft& draft, const placement::Seat& seat, const World& world, const Mirror& mirror) {
  Errand errand = draft.errand;
  bool is_local = errand.kind != Errand::Kind::kAllocate;
  for (const auto& [want, portion] : world.stock.picks(seat.picks)) {
    if (want < draft.first_want || want >= draft.first_want + draft.wants) {
      continue;
    }
    const Stock::Item& item = world.stock.item(portion.item);
    if (item.device == nullptr) {
      errand.kind = Errand::Kind::kBindVolume;
      errand.volume = mirror.Find<kube::Volume>(item.volume);
      continue;
    }
    is_local |= !item.slice->node.empty() || item.slice->nodes;
    kube::Grant& grant =
        errand.grants.emplace_back(errand.device_claim->requests[want - draft.first_want].name, item.slice->driver,
                                   item.slice->pool, item.device->name, portion.shared);
    for (std::size_t i = 0; i < portion.consumed.size(); ++i) {
      grant.consumed.emplace_back(item.device->written_names[i], portion.consumed[i]);
    }
  }
  errand.node = is_local ? world.site[seat.node].name : "";
  return errand;
}

}  // namespace unidle::live
