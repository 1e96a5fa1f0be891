#pragma once

#include "live/mirror.h"

namespace unidle::live {

// What a pod's labels and annotations, its controller and its PodGroup ask of the scheduler. docs/pods.md has the
// names.
struct Intent {
  std::string queue;  // As it names it.
  std::string gang;   // For messages, such as "team/train"; empty for none.
  std::string gang_key;
  int size = 1;
  int done = 0;                      // Of its gang, as its Job counts them.
  bool may_have_grown = false;       // The object that gives its gang's size has been edited.
  int sources = 0;                   // How many objects beside the pod this was read from.
  std::optional<int> failures_left;  // Evictions that its Job would outlive.
  int priority = 0;
  bool preemptible = true;
  std::string topology;
  bool confined = false;  // The topology is required.
  Maybe<Duration> checkpoint_cost;
  std::string node_pool;
  bool lacks_owner = false;  // Its controller, which may say more, has not been seen.
  kube::Notice obstacle;     // Why it cannot be placed as it is.

  bool operator==(const Intent&) const = default;
};

Intent ReadIntent(const Pod& pod, Lookup& lookup);

kube::Notice Unsupported(const std::string& what);

}  // namespace unidle::live
