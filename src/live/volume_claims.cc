// What a pod's volume claims mean for where it may go.

#include "base/escape.h"
#include "live/asker.h"

namespace unidle::live {
namespace {

bool Suits(const kube::Volume& volume, const kube::VolumeClaim& claim) {
  const kube::VolumeTraits& has = volume.traits;
  const kube::VolumeTraits& wants = claim.traits;
  return has.storage_class == wants.storage_class && has.attributes_class == wants.attributes_class &&
         has.is_block == wants.is_block && has.bytes >= wants.bytes &&
         std::ranges::includes(has.access_modes, wants.access_modes) && claim.volumes.Matches(volume.labels);
}

void Attach(const std::vector<kube::NodeSelector>& nodes, const std::string& driver, Terms& terms) {
  for (const kube::NodeSelector& rule : nodes) {
    terms.ties.push_back({rule, "a volume"});
  }
  if (!driver.empty()) {
    terms.attachments.push_back(driver);
  }
}

}  // namespace

void Asker::ListVolumes(const Mirror& mirror) {
  if (std::exchange(unbound_.listed, true)) {
    return;
  }
  for (const auto& [name, volume] : mirror.All<kube::Volume>()) {
    if (volume->available) {
      unbound_.free.push_back(volume);
    } else if (!volume->claim.empty() && !volume->deleted) {
      unbound_.meant[volume->claim + " " + volume->claim_uid] = volume;
    }
  }
  std::ranges::stable_sort(unbound_.free, {}, [](const auto& volume) { return volume->traits.bytes; });
}

std::optional<MenuId> Asker::VolumesFor(const kube::VolumeClaim& claim) {
  const auto [entry, is_new] = unbound_.menus.try_emplace({claim.traits, claim.volumes});
  if (is_new) {
    Volumes suited;
    std::ranges::copy_if(unbound_.free, std::back_inserter(suited),
                         [&](const auto& volume) { return Suits(*volume, claim); });
    if (!suited.empty()) {
      entry->second = world_.stock.MenuFor(suited);
    }
  }
  return entry->second;
}

void Asker::ReadUnboundClaim(const std::shared_ptr<const kube::VolumeClaim>& claim, Reading& reading) {
  const std::string name = "volume claim " + Quoted(claim->name);
  const auto storage = reading.lookup.Find<kube::StorageClass>(claim->traits.storage_class);
  if (!storage || !storage->waits_for_pod) {
    reading.Wait("Its " + name + " is not bound yet.");
    return;
  }
  reading.lookup.used.push_back({kTypeOf<kube::Volume>, ""});
  ListVolumes(reading.lookup.mirror);
  for (const std::string& uid : {claim->uid, std::string()}) {
    const auto meant = unbound_.meant.find(claim->key() + " " + uid);
    if (meant != unbound_.meant.end() && meant->second->traits.bytes >= claim->traits.bytes) {
      Attach(meant->second->nodes, meant->second->driver, reading.terms);
      reading.ask.awaited = name;
      return;
    }
  }
  if (const std::string node(kube::ValueOf(claim->annotations, kube::kSelectedNode)); !node.empty()) {
    Attach({kube::NodeSelector::ForNode(node)}, storage->provisioner, reading.terms);
    reading.ask.awaited = name;
    return;
  }
  if (!reading.SpeakFor(*claim)) {
    reading.ask.awaited = name;
    return;
  }
  const std::vector<kube::NodeSelector> made =
      storage->nodes ? std::vector{*storage->nodes} : std::vector<kube::NodeSelector>();
  const std::optional<MenuId> menu = VolumesFor(*claim);
  if (!menu && storage->provisioner.empty()) {
    reading.Wait("No free volume suits its " + name + ", and its storage class makes none.");
    return;
  }
  reading.ask.drafts.push_back({{.kind = Errand::Kind::kProvision, .pod = reading.pod, .volume_claim = claim},
                                reading.terms.wants.size(),
                                menu ? 1U : 0U});
  Attach(menu ? std::vector<kube::NodeSelector>() : made, storage->provisioner, reading.terms);
  if (menu) {
    reading.terms.wants.push_back({*menu, 1, storage->provisioner.empty() ? std::nullopt : std::optional(made)});
  }
}

void Asker::ReadVolumeClaim(const kube::ClaimRef& ref, Reading& reading) {
  const Pod& pod = *reading.pod;
  const auto claim = reading.lookup.Find<kube::VolumeClaim>(pod.name_space + "/" + ref.name);
  const auto wait = [&](const std::string& why) {
    reading.Wait("Its volume claim " + Quoted(ref.name) + " " + why + ".");
  };
  if (!claim) {
    wait("does not exist");
    return;
  }
  if (claim->deleted || claim->lost || (ref.generated && claim->owner.uid != pod.uid)) {
    wait(claim->deleted ? "is being deleted" : (claim->lost ? "has lost its volume" : "was not made for this pod"));
  }
  if (std::ranges::count(claim->traits.access_modes, "ReadWriteOncePod") > 0) {
    reading.terms.sole_claims.push_back(claim->key());
  }
  if (claim->volume.empty()) {
    ReadUnboundClaim(claim, reading);
  } else if (const auto volume = reading.lookup.Find<kube::Volume>(claim->volume)) {
    Attach(volume->nodes, volume->driver, reading.terms);
    if (!volume->claim.empty() && volume->claim != claim->key()) {
      wait("names a volume that is bound to another claim");
    }
  } else {
    wait("names a volume that does not exist");
  }
}

}  // namespace unidle::live
