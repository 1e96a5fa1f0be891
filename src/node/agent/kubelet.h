#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/device_sample.h"

namespace unidle::node::agent {

struct PodName {
  std::string space;
  std::string name;
};

// A device that the kubelet gave to a container. The record outlasts the pod.
struct Grant {
  std::string pod_uid;
  std::string container;
  std::string device_id;

  [[nodiscard]] bool IsOf(const DeviceSample& device) const;
};

// What the kubelet's own files say.
struct Kubelet {
  std::map<std::string, PodName> pods;            // By UID.
  std::map<std::string, std::string> containers;  // Names by id.
  std::optional<std::vector<Grant>> grants;       // Nothing where its checkpoint cannot be read.

  static Kubelet Read(const std::string& logs_folder, const std::string& kubelet_folder);
};

}  // namespace unidle::node::agent
