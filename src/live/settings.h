#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scheduling/queue_rule.h"

namespace unidle::live {

// docs/schedule.md has each of these as a flag.
struct Settings {
  std::string name = "unidle";
  scheduling::Order order = scheduling::Order::kUnidle;
  placement::Policy placement = placement::Policy::kUnidle;
  Duration half_life = std::chrono::days{7};
  bool preempts = true;
  Duration min_run{};
  Duration gang_timeout = std::chrono::seconds{60};
  std::string topology_key;
  std::optional<double> reserved_millicpus;  // For each free GPU.
  std::optional<double> reserved_bytes;
  std::vector<scheduling::QueueRule> queues;
  bool takes_every_pod = false;  // Whatever scheduler it names; only for what changes nothing.
};

// The reasons that a pod's PodScheduled condition gives.
namespace reason {
constexpr const char* kUnschedulable = "Unschedulable";
constexpr const char* kNoSuitableNode = "NoSuitableNode";
constexpr const char* kQueueLimit = "QueueLimit";
constexpr const char* kGangIncomplete = "GangIncomplete";
constexpr const char* kPreempting = "Preempting";
constexpr const char* kWaitingForClaim = "WaitingForClaim";
constexpr const char* kInvalidSpec = "InvalidSpec";
constexpr const char* kUnsupported = "Unsupported";
constexpr const char* kSchedulerError = "SchedulerError";
// These two are counted, and never written.
constexpr const char* kGated = "SchedulingGated";
constexpr const char* kDeciding = "Deciding";
}  // namespace reason

}  // namespace unidle::live
