#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "model/gpu.h"
#include "model/names.h"

namespace unidle {

struct CardSet {
  Name model = Name::kNone;
  GpuUnits gpus = 0;
};

// What a node list says about this moment.
struct NodeState {
  bool down = false;
  bool powered_off = false;
  GpuUnits unhealthy_gpus = 0;
  std::optional<GpuUnits> used_gpus;
  bool use_stated = false;  // `used_gpus` was counted by the scheduler, not inferred from a state such as "idle".
  double used_cpus = 0;
  double used_memory_mib = 0;
};

struct Node {
  Name name = Name::kNone;
  bool listed = true;  // False for a node known only by name, whose capacity is therefore unknown.
  bool cloud = false;  // Not paid for while powered off.
  Span lifetime = kAlways;
  GpuUnits gpus = 0;
  std::vector<CardSet> cards;  // Adds up to `gpus`.
  std::vector<Name> offers;    // The GPU types that a job can ask for here.
  bool only_mig = false;
  std::optional<double> cpus;
  std::optional<double> memory_mib;
  std::optional<double> gpu_memory_mib;
  GpuUnits device_share = kGpu;  // Of one advertised device, shard and MPS unit; 0 where there are none.
  GpuUnits shard_share = 0;
  GpuUnits mps_share = 0;
  std::vector<Name> partitions;
  std::vector<std::string> aliases;  // Other names and addresses by which telemetry may know it.
  NodeState now;

  void AddCards(Name model, GpuUnits amount);
};

// The model, or for a node with several, all of them: "a100+v100".
std::string ModelLabel(const Node& node, const Names& names);

enum class FailureCause : std::uint8_t { kNode, kEcc, kXid };  // From least to most specific.

struct Failure {
  Name node = Name::kNone;
  Time time;
  FailureCause cause = FailureCause::kNode;
};

struct Outage {
  Name node = Name::kNone;
  Span span = kAlways;
  GpuUnits gpus = 0;  // 0 for the whole node.
  bool powered_off = false;
};

struct Reservation {
  Name name = Name::kNone;
  Name nodes = Name::kNone;  // A host list.
  Span span = kAlways;
  bool maintenance = false;
};

enum class QuotaScope : std::uint8_t { kUser, kAccount, kQos };

// A cap on what runs at once under one QOS, for each user, for each account or in all.
struct Quota {
  Name qos = Name::kNone;
  QuotaScope scope = QuotaScope::kQos;
  std::optional<GpuUnits> gpus;
  std::optional<std::int64_t> jobs;
};

}  // namespace unidle
