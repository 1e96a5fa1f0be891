#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"
#include "clients/kube_api.h"
#include "controller/reclaim/job.h"
#include "model/kube/pod.h"

namespace unidle::reclaim {

constexpr std::string_view kSnoozeAnnotation = "unidle/snooze";
constexpr std::string_view kStopAnnotation = "kubeflow-resource-stopped";

// Visits each item of a collection, a page at a time. False if the server does not know the kind.
Result<bool> ListEach(KubeApi& api, const std::string& path, const std::function<void(Json)>& visit);
// As the metadata of a pod or its owner asks.
std::optional<Duration> SnoozeIn(Json metadata);

// What a pod's controllers mean for stopping it.
struct Ownership {
  std::string root;  // The UID of the topmost that is known.
  std::optional<Scalable> scalable;
  std::int64_t replicas = 0;
  bool is_stopping = false;  // It has been scaled down already.
  std::string obstacle;
  std::optional<Duration> snooze;
};

// Asks for each object once, so it serves one listing.
class Owners {
 public:
  explicit Owners(KubeApi& api) : api_(api) {}

  const Ownership& Of(const std::string& name_space, const kube::Owner& owner);

 private:
  Status Climb(const std::string& name_space, kube::Owner owner, Ownership& found);
  Result<std::string> AutoscalerOf(const std::string& name_space, const kube::Owner& owner);

  KubeApi& api_;
  std::map<std::string, Ownership> known_;
  std::map<std::string, std::map<std::string, std::string>> autoscalers_;  // By namespace, then by KIND/NAME.
};

}  // namespace unidle::reclaim
