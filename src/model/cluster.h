#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "model/gpu.h"
#include "model/names.h"

namespace unidle {

// An amount of one model, or of one type that jobs can ask for.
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
  std::vector<CardSet> cards;   // Adds up to `gpus`.
  std::vector<CardSet> offers;  // The GPU types that a job can ask for here: models and MIG profiles.
  bool by_type_only = false;    // A request for "any GPU" cannot run here.
  std::optional<double> cpus;
  std::optional<double> memory_mib;
  std::optional<double> gpu_memory_mib;
  GpuUnits device_share = kGpu;  // Of one advertised device, shard and MPS unit; 0 where there are none.
  GpuUnits shard_share = 0;
  GpuUnits mps_share = 0;
  GpuUnits instance_share = kGpu;  // Of a MIG instance, for one that is advertised: less where they are time-sliced.
  std::vector<Name> partitions;
  std::vector<std::string> aliases;  // Other names and addresses by which telemetry may know it.
  NodeState now;

  void AddCards(Name model, GpuUnits amount);
  void Offer(Name type, GpuUnits amount);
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
};

enum class QuotaScope : std::uint8_t { kUser, kAccount, kQos };

// A cap on what runs at once under one QOS, for each user, for each account or in all.
struct Quota {
  Name qos = Name::kNone;
  QuotaScope scope = QuotaScope::kQos;
  std::optional<GpuUnits> gpus;
  std::optional<std::int64_t> jobs;
  Name model = Name::kNone;       // Where the cap is on one GPU type.
  bool has_other_limits = false;  // On CPUs, memory or further types, which are not followed.
};

}  // namespace unidle
