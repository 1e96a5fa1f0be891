#pragma once

#include <variant>

#include "model/kube/devices.h"

namespace unidle::kube {

constexpr std::string_view kCordonTaint = "node.kubernetes.io/unschedulable";
constexpr std::string_view kNotReadyTaint = "node.kubernetes.io/not-ready";
constexpr std::string_view kUnreachableTaint = "node.kubernetes.io/unreachable";
constexpr std::string_view kClosedUntil = "unidle/closed-until";
constexpr std::string_view kSelectedNode = "volume.kubernetes.io/selected-node";

struct Node : Meta {
  Amounts allocatable;
  std::vector<Taint> taints;  // With those that a cordon or its condition implies.
  Maybe<Time> closed_until;

  [[nodiscard]] bool is_up() const {
    return std::ranges::none_of(taints, [](const Taint& taint) {
      return taint.key == kCordonTaint || taint.key == kNotReadyTaint || taint.key == kUnreachableTaint;
    });
  }
  bool operator==(const Node&) const = default;
};

struct Namespace : Meta {
  bool operator==(const Namespace&) const = default;
};

struct PriorityClass : Meta {
  int value = 0;

  bool operator==(const PriorityClass&) const = default;
};

struct Budget : Meta {
  Selector pods;
  int allowed = 0;
  std::vector<std::string> disrupted;  // Pods that `allowed` has been lowered for already.

  bool operator==(const Budget&) const = default;
};

// What a volume is, or what a claim wants it to be.
struct VolumeTraits {
  std::string storage_class;
  std::string attributes_class;
  std::int64_t bytes = 0;
  std::vector<std::string> access_modes;  // Sorted.
  bool is_block = false;

  auto operator<=>(const VolumeTraits&) const = default;
};

struct VolumeClaim : Meta {
  std::string version;
  VolumeTraits traits;
  Selector volumes;
  std::string volume;
  bool lost = false;

  bool operator==(const VolumeClaim&) const = default;
};

struct Volume : Meta {
  std::string version;
  VolumeTraits traits;
  std::vector<NodeSelector> nodes;  // All must hold.
  std::string driver;
  std::string claim;  // Its key, if it is bound or meant for one.
  std::string claim_uid;
  bool available = false;

  bool operator==(const Volume&) const = default;
};

struct StorageClass : Meta {
  std::string provisioner;  // Empty where volumes are made by hand.
  bool waits_for_pod = false;
  std::optional<NodeSelector> nodes;

  bool operator==(const StorageClass&) const = default;
};

struct VolumeLimits : Meta {
  Amounts by_driver;

  bool operator==(const VolumeLimits&) const = default;
};

// A PodGroup, or a controller of pods.
struct Group : Meta {
  std::string kind;  // "PodGroup" is KAI's, and "Coscheduling" the other.
  std::optional<std::int64_t> size;
  bool indexed = false;  // A Job, whose `size` is how many pods run at once.
  Labels fields;         // Of its spec, under the names of KAI's labels.
  std::string unsupported;
  int done = 0;                      // A Job's pods that will not be made again, and may since have been deleted.
  std::optional<int> failures_left;  // Evictions that a Job would outlive.
  Amounts by_scheduler;              // A training job's pods but its launcher, where it states no size.
  bool was_edited = false;

  bool operator==(const Group&) const = default;
};

// KAI's. A negative amount has no bound.
struct Queue : Meta {
  std::string parent;
  double quota = 0;
  double limit = 0;
  double weight = 1;
  double millicpus = -1;
  double megabytes = -1;
  std::string fault;

  bool operator==(const Queue&) const = default;
};

struct QueueMap : Meta {
  Labels entries;

  bool operator==(const QueueMap&) const = default;
};

using Object = std::variant<Pod, Node, Namespace, PriorityClass, Budget, VolumeClaim, Volume, StorageClass,
                            VolumeLimits, DeviceClaim, DeviceSlice, DeviceClass, Group, Queue, QueueMap>;

// Tells an object from all others of its type.
template <typename T>
std::string KeyOf(const T& object) {
  if constexpr (std::is_same_v<T, Group>) {
    return object.kind + ":" + object.key();
  } else {
    return object.key();
  }
}

}  // namespace unidle::kube
