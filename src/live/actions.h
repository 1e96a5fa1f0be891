#pragma once

#include "live/mirror.h"

// What the engine wants written to the API.
namespace unidle::live {

struct Promise;

struct Binding {
  PodPtr pod;
  std::string node;
  Time seen;               // When the pod first was.
  bool continues = false;  // It is of the same gang as the one before.
};

// Pods that are to go together, or not at all.
struct Eviction {
  std::vector<PodPtr> pods;
  std::vector<const char*> causes;  // For each pod, as the metric names them.
  PodPtr in_favour_of;              // None where a gang is released.
  std::shared_ptr<Promise> promise;
  std::string message;
};

struct Warning {
  PodPtr pod;
  std::string reason;
  std::string message;
};

struct NoticeChange {
  PodPtr pod;
  kube::Notice notice;
};

// A step towards a pod's claims. It holds only for the version of the object that it names, and is given again until
// that object changes.
struct Errand {
  enum class Kind : std::uint8_t {
    kProtect,  // Add the finalizer that has a resource claim freed.
    kAllocate,
    kReserve,
    kRelease,
    kBindVolume,
    kProvision,
  };

  Kind kind = Kind::kProtect;
  PodPtr pod;
  std::string node;  // Empty for an allocation that every node reaches.
  std::shared_ptr<const kube::DeviceClaim> device_claim;
  std::vector<kube::Grant> grants;
  std::vector<std::shared_ptr<const kube::DeviceClass>> classes;  // Of each request.
  std::shared_ptr<const kube::VolumeClaim> volume_claim;
  std::shared_ptr<const kube::Volume> volume;
};

constexpr std::string_view kClaimFinalizer = "resource.kubernetes.io/delete-protection";

struct Actions {
  std::vector<Binding> bindings;
  std::vector<Eviction> evictions;
  std::vector<Errand> errands;
  std::vector<NoticeChange> notices;  // Given again for as long as the pod does not show them.
  bool are_all_notices = false;       // So that those given earlier no longer hold.
  std::vector<Warning> warnings;      // Of kubelets' rejections.
};

}  // namespace unidle::live
