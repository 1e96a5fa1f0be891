#pragma once

#include <set>
#include <span>

#include "base/json.h"
#include "model/kube/objects.h"

namespace unidle::kube {

// Gives pods with equal demands one copy of them.
class PodReader {
 public:
  Pod Read(Json object);

 private:
  struct ByValue {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const { return *a < *b; }
  };

  std::set<std::shared_ptr<const Demands>, ByValue> known_;
  std::size_t next_purge_ = 0;
};

// What a pod takes of its node: its containers with all sidecars, or an init container with the sidecars before it if
// that is more, and its overhead.
Amounts PodRequests(Json pod);

Object ReadNode(Json object);
Object ReadQueueMap(Json object);
Object ReadVolumeClaim(Json object);
Object ReadVolume(Json object);
Object ReadStorageClass(Json object);
Object ReadVolumeLimits(Json object);
Object ReadDeviceClaim(Json object);
Object ReadDeviceSlice(Json object);
Object ReadDeviceClass(Json object);

struct Collection {
  const char* path = nullptr;
  bool optional = false;  // Not every cluster has it.
  Object (*read)(Json) = nullptr;
};

// All that a scheduler follows, but for pods and its own ConfigMap.
std::span<const Collection> Collections();

}  // namespace unidle::kube
