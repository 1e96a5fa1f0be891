#pragma once

#include "controller/schedule/feed.h"
#include "live/defragment.h"
#include "live/explain.h"
#include "live/shadow.h"

// The modes of `unidle schedule`.
namespace unidle::controller {

struct ScheduleOptions {
  std::string kubeconfig;
  std::string context;
  std::string home_namespace;  // Empty where it was not given.
  std::string listen;
  Duration lease_duration = std::chrono::seconds{15};
  live::Settings settings;
};

constexpr const char* kUsualHome = "kube-system";

// By the newest Lease of the scheduler's name, unless the options name the namespace.
Home FindHome(KubeApi& api, const ScheduleOptions& options);

// Returns when it is told to stop, or if it cannot begin.
Status RunScheduler(const ScheduleOptions& options);

// With no duration, until it is told to stop.
Result<live::Comparison> RunShadow(const ScheduleOptions& options, Maybe<Duration> duration);

// `pod` is NAMESPACE/NAME, or a name in the context's namespace.
Result<live::Explanation> ExplainPod(const ScheduleOptions& options, const std::string& pod);

struct DefragmentOptions {
  std::size_t most_nodes = SIZE_MAX;
  bool applies = false;
  Duration timeout = std::chrono::minutes{5};
};

// Fills `plan`, and calls `planned` before any move is made. The plan counts the moves made, also where this fails.
Status Defragment(const ScheduleOptions& options, const DefragmentOptions& how, live::Defragmentation& plan,
                  const std::function<Status()>& planned);

}  // namespace unidle::controller
