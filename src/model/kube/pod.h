#pragma once

#include <memory>
#include <optional>

#include "base/time.h"
#include "model/kube/selectors.h"

namespace unidle::kube {

struct Owner {
  std::string kind;  // Empty where it has no controller.
  std::string name;
  std::string uid;

  bool operator==(const Owner&) const = default;
};

struct Meta {
  std::string name_space;
  std::string name;
  std::string uid;
  Time created;
  Maybe<Time> deleted;  // When its grace period ends.
  Labels labels;
  Labels annotations;  // Only those that a scheduler may read.
  Owner owner;

  [[nodiscard]] std::string key() const { return name_space.empty() ? name : name_space + "/" + name; }
  // A label, or else an annotation.
  [[nodiscard]] std::string_view Tag(std::string_view tag) const {
    const std::string_view label = ValueOf(labels, tag);
    return label.empty() ? ValueOf(annotations, tag) : label;
  }
  bool operator==(const Meta&) const = default;
};

// Some pods, and the node label that says what counts as near them.
struct PodTerm {
  Selector pods;
  std::vector<std::string> namespaces;
  Selector namespace_labels{.nothing = true};
  std::string topology_key;

  auto operator<=>(const PodTerm&) const = default;
};

struct Spread {
  PodTerm term;
  int max_skew = 1;
  int min_domains = 1;
  bool hard = true;
  bool honours_affinity = true;
  bool honours_taints = false;

  auto operator<=>(const Spread&) const = default;
};

struct HostPort {
  int port = 0;
  std::string protocol;
  std::string address;  // Empty for all.

  [[nodiscard]] bool Clashes(const HostPort& other) const {
    return port == other.port && protocol == other.protocol &&
           (address.empty() || other.address.empty() || address == other.address);
  }
  auto operator<=>(const HostPort&) const = default;
};

// What a pod asks of a node's labels and taints.
struct NodeWishes {
  std::vector<NodeSelector> required;
  std::vector<Toleration> tolerations;
  std::vector<std::pair<int, Selector>> preferred;  // By weight.

  auto operator<=>(const NodeWishes&) const = default;
};

// The part of a pod's spec that says where it may go. Pods that agree in it share one.
struct Demands {
  Amounts requests;
  NodeWishes nodes;
  std::vector<HostPort> ports;
  std::vector<PodTerm> affinity;
  std::vector<PodTerm> anti_affinity;
  std::vector<std::pair<int, PodTerm>> preferred;  // Anti-affinity has a negative weight.
  std::vector<Spread> spread;
  std::string unsupported;  // The first hard constraint that is not among the above.

  auto operator<=>(const Demands&) const = default;
};

struct ClaimRef {
  std::string name;        // Empty while it is yet to be made from its template.
  bool generated = false;  // It has to be owned by the pod.

  bool operator==(const ClaimRef&) const = default;
};

// What the scheduler says of a pod that waits.
struct Notice {
  std::string reason;
  std::string message;
  std::string nominated_node;

  bool operator==(const Notice&) const = default;
};

enum class PodPhase : std::uint8_t { kPending, kRunning, kSucceeded, kFailed };

struct Pod : Meta {
  std::string version;
  std::string scheduler;
  std::string node;
  std::shared_ptr<const Demands> demands;
  std::vector<ClaimRef> volume_claims;
  std::vector<ClaimRef> device_claims;
  int priority = 0;
  bool preempts = true;
  bool gated = false;
  bool has_subdomain = false;
  Maybe<Duration> deadline;

  PodPhase phase = PodPhase::kPending;
  Notice notice;
  Maybe<Time> scheduled;
  Maybe<Time> finished;
  std::string rejection;  // The kubelet's reason, if it would not admit the pod.

  [[nodiscard]] bool has_ended() const { return phase == PodPhase::kSucceeded || phase == PodPhase::kFailed; }
  // Part of its node, which no scheduler placed and none can move.
  [[nodiscard]] bool is_fixture() const {
    return owner.kind == "DaemonSet" || Find(annotations, "kubernetes.io/config.mirror") != nullptr;
  }
};

}  // namespace unidle::kube
