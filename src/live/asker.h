#pragma once

#include <set>

#include "live/actions.h"
#include "live/world.h"

namespace unidle::live {

// What one pod asks of a node, with its claims looked up.
struct Ask {
  // An errand that lacks only its node and what was picked for these wants.
  struct Draft {
    Errand errand;
    std::size_t first_want = 0;
    std::size_t wants = 0;
  };

  placement::Need need;
  GpuCount gpus;
  PicksId held = 0;       // The devices of claims that it alone uses.
  kube::Notice obstacle;  // Why it cannot be placed yet.
  std::vector<Draft> drafts;
  std::string awaited;  // A claim that others are working on, for which it has to wait once it has a node.
  std::vector<std::shared_ptr<const kube::DeviceClaim>> own_claims;  // Allocated, and for it alone.
};

class Asker {
 public:
  // What is known of resource claims beyond the mirror, by their keys.
  struct Claims {
    std::map<std::string, Errand> sent;  // Allocations and releases that have not been seen yet.
    std::set<std::string> unprotected;   // The server would not add the finalizer.
  };

  struct Circumstances {
    bool leaving = false;
    bool gang_has_gpus = false;
    const std::vector<std::string>* avoided = nullptr;  // Nodes.
    std::set<std::string>* spoken_for = nullptr;        // Claims that an earlier member of its gang will see to.
  };

  Asker(World& world, const Claims& claims, const std::set<std::string, std::less<>>& watched_keys)
      : world_(world), claims_(claims), watched_keys_(watched_keys) {}

  Ask Read(const PodPtr& pod, const Intent& intent, const Circumstances& circumstances, Lookup& lookup);
  [[nodiscard]] std::optional<kube::Allocation> AllocationOf(const kube::DeviceClaim& claim) const;
  void ForgetVolumes() { unbound_.clear(); }

 private:
  using Volumes = std::vector<std::shared_ptr<const kube::Volume>>;
  struct Reading {
    const PodPtr& pod;
    Lookup& lookup;
    std::set<std::string>* spoken_for;
    Terms terms;
    Ask ask;

    void Wait(const std::string& message);
    // False if an earlier member of its gang has.
    [[nodiscard]] bool SpeakFor(const kube::Meta& claim) const {
      return spoken_for == nullptr || spoken_for->insert(claim.uid).second;
    }
  };
  // Volumes that no claim has taken yet, by the claim that they are meant for, or else by what a claim wants.
  struct Unbound {
    std::map<std::string, std::shared_ptr<const kube::Volume>> meant;
    Volumes free;  // Smallest first.
    std::map<std::pair<kube::VolumeTraits, kube::Selector>, std::optional<MenuId>> menus;
    bool listed = false;

    void clear() { *this = {}; }
  };

  void ReadVolumeClaim(const kube::ClaimRef& ref, Reading& reading);
  void ReadUnboundClaim(const std::shared_ptr<const kube::VolumeClaim>& claim, Reading& reading);
  void ListVolumes(const Mirror& mirror);
  std::optional<MenuId> VolumesFor(const kube::VolumeClaim& claim);

  void ReadDeviceClaim(const kube::ClaimRef& ref, Reading& reading);
  void ReadAllocated(const std::shared_ptr<const kube::DeviceClaim>& claim, const kube::Allocation& allocation,
                     Reading& reading);
  void ReadUnallocated(const std::shared_ptr<const kube::DeviceClaim>& claim, Reading& reading);

  World& world_;
  const Claims& claims_;
  const std::set<std::string, std::less<>>& watched_keys_;
  Unbound unbound_;
};

// Completes a draft for the seat that the pod was given.
Errand Finish(const Ask::Draft& draft, const placement::Seat& seat, const World& world, const Mirror& mirror);

}  // namespace unidle::live
