// What a pod's resource claims mean for where it may go.

#include "base/escape.h"
#include "live/asker.h"

namespace unidle::live {
namespace {

constexpr std::size_t kMostConsumers = 256;  // The API's limit.

}  // namespace

std::optional<kube::Allocation> Asker::AllocationOf(const kube::DeviceClaim& claim) const {
  const auto sent = claims_.sent.find(claim.key());
  if (claim.allocation || sent == claims_.sent.end()) {
    return claim.allocation;
  }
  const Errand& errand = sent->second;
  return kube::Allocation{errand.grants,
                          errand.node.empty() ? std::nullopt : std::optional(kube::NodeSelector::ForNode(errand.node))};
}

void Asker::ReadAllocated(const std::shared_ptr<const kube::DeviceClaim>& claim, const kube::Allocation& allocation,
                          Reading& reading) {
  const Pod& pod = *reading.pod;
  const std::string name = "resource claim " + Quoted(claim->name);
  if (allocation.nodes) {
    reading.terms.ties.push_back({*allocation.nodes, "the devices of its resource claim"});
  }
  // The GPUs of a claim that several pods use count for the first.
  const std::string& first = !claim->allocation         ? claims_.sent.at(claim->key()).pod->uid
                             : claim->consumers.empty() ? pod.uid
                                                        : claim->consumers[0].uid;
  std::vector<Pick> picks = world_.stock.PicksOf(allocation);
  for (const Pick& pick : first == pod.uid ? picks : std::vector<Pick>()) {
    reading.terms.gpus.Add(world_.stock.ShareOf(pick.portion), 1);
  }
  if (!claim->allocation || claims_.sent.contains(claim->key())) {
    reading.ask.awaited = name;
  } else if (!claim->IsReservedFor(pod)) {
    reading.ask.drafts.push_back({{.kind = Errand::Kind::kReserve, .pod = reading.pod, .device_claim = claim}});
    if (claim->consumers.size() >= kMostConsumers) {
      reading.Wait("Its " + name + " has as many users as it may.");
    }
  } else if (claim->consumers.size() == 1) {
    const std::vector<Pick>& earlier = world_.stock.picks(reading.ask.held);
    picks.insert(picks.end(), earlier.begin(), earlier.end());
    reading.ask.held = world_.stock.Intern(std::move(picks));
    reading.ask.own_claims.push_back(claim);
  }
}

void Asker::ReadUnallocated(const std::shared_ptr<const kube::DeviceClaim>& claim, Reading& reading) {
  if (!claim->unsupported.empty()) {
    reading.ask.obstacle = Unsupported(claim->unsupported + " in its resource claim " + Quoted(claim->name));
    return;
  }
  const bool is_protected =
      std::ranges::count(claim->finalizers, kClaimFinalizer) > 0 || claims_.unprotected.contains(claim->key());
  Ask::Draft draft{{.kind = is_protected ? Errand::Kind::kAllocate : Errand::Kind::kProtect,
                    .pod = reading.pod,
                    .device_claim = claim},
                   reading.terms.wants.size(),
                   claim->requests.size()};
  for (const kube::DeviceRequest& request : claim->requests) {
    const auto device_class = reading.lookup.Find<kube::DeviceClass>(request.device_class);
    if (!device_class) {
      reading.Wait("The DeviceClass " + Quoted(request.device_class) + " of its resource claim does not exist.");
      return;
    }
    const Result<MenuId> menu = world_.stock.MenuFor(request, *device_class);
    if (!menu) {
      reading.ask.obstacle = Unsupported(menu.error().message);
      return;
    }
    const Stock::Menu& offered = world_.stock.menu(*menu);
    // All of a node's devices are at least as many as the node with fewest has.
    std::size_t count =
        request.count > 0 || offered.by_node.empty() ? static_cast<std::size_t>(request.count) : SIZE_MAX;
    for (auto node = offered.by_node.begin(); request.count == 0 && node != offered.by_node.end(); ++node) {
      count = std::min(count, node->second.size());
    }
    reading.terms.gpus.Add(offered.least_share, static_cast<std::int64_t>(count));
    reading.terms.wants.push_back({*menu, request.count});
    draft.errand.classes.push_back(device_class);
  }
  reading.ask.drafts.push_back(std::move(draft));
}

void Asker::ReadDeviceClaim(const kube::ClaimRef& ref, Reading& reading) {
  const Pod& pod = *reading.pod;
  const auto claim = reading.lookup.Find<kube::DeviceClaim>(pod.name_space + "/" + ref.name);
  if (!claim) {
    reading.Wait(ref.name.empty() ? "Its resource claim has not been made from its template yet."
                                  : "Its resource claim " + Quoted(ref.name) + " does not exist.");
    return;
  }
  if (claim->deleted || (ref.generated && claim->owner.uid != pod.uid)) {
    reading.Wait("Its resource claim " + Quoted(ref.name) +
                 (claim->deleted ? " is being deleted." : " was not made for this pod."));
  }
  if (const std::optional<kube::Allocation> allocation = AllocationOf(*claim)) {
    ReadAllocated(claim, *allocation, reading);
  } else if (!reading.SpeakFor(*claim)) {
    reading.ask.awaited = "resource claim " + Quoted(claim->name);
  } else {
    ReadUnallocated(claim, reading);
  }
}

}  // namespace unidle::live
