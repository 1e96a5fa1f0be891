#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/faults.h"
#include "scheduling/queue_rule.h"
#include "scheduling/request.h"

namespace unidle::replay {

using scheduling::QueueRule;

enum class Preemption : std::uint8_t { kNever, kCheckpoint, kRequeue };
enum class Sharing : std::uint8_t { kNone, kTimeSlicing, kMps, kMig };
enum class FairShare : std::uint8_t { kNone, kUser, kAccount };

// Which idle jobs are reclaimed.
struct ReclaimScope {
  bool interactive = true;
  bool serving = true;
  bool others = true;
};

// In gigabytes a second.
struct Bandwidth {
  std::optional<double> capacity;
  std::optional<double> per_gpu;
  bool reserved = false;  // Jobs wait for their share; otherwise they all start, and slow down together.
};

struct NewNodes {
  int count = 0;
  int gpus = 0;
  std::string model;
};

// GPU-hours that a fix inside one run would save.
struct Saving {
  float stall_hours = 0;   // The run gets shorter.
  float unused_hours = 0;  // It asks for fewer GPUs.
};

// One way to run a cluster. As it stands, it is the site as recorded, under backfill. docs/simulate.md has each lever.
struct Scenario {
  std::string name;
  std::vector<std::pair<std::string, std::string>> settings;  // As they were given, for reports.
  std::uint64_t seed = 1;

  scheduling::Order policy = scheduling::Order::kBackfill;
  std::optional<placement::Policy> placement;
  std::optional<int> backfill_depth;
  Maybe<Duration> time_limit;
  std::optional<double> tight_limits;
  std::optional<Preemption> preempt;
  Maybe<Duration> min_run;
  std::optional<bool> consolidate;
  std::optional<double> elastic;
  std::vector<std::pair<std::string, int>> priorities;
  std::vector<QueueRule> queues;
  FairShare fair_share = FairShare::kNone;
  Maybe<Duration> half_life;

  std::optional<bool> shared_pool;
  std::vector<std::pair<std::string, int>> partition_nodes;
  bool keep_models = false;
  bool keep_quotas = true;
  bool keep_reservations = true;
  bool whole_nodes = false;
  std::optional<double> cpus_kept_per_gpu;

  std::optional<double> node_cpus;
  std::optional<double> node_memory_mib;
  std::vector<NewNodes> add_nodes;
  std::string remove_nodes;
  std::optional<int> rack_size;
  bool composable = false;
  Bandwidth storage;
  Bandwidth network;
  std::optional<double> cache_gb;
  std::optional<double> dataset_gb;

  Sharing sharing = Sharing::kNone;
  std::optional<double> job_memory_share;
  Maybe<Duration> reclaim_idle;
  ReclaimScope reclaim_scope;

  Maybe<Duration> node_mttf;
  Maybe<Duration> repair_time;
  std::shared_ptr<const std::vector<NodeFault>> faults;
  std::optional<int> spot_nodes;
  Maybe<Duration> spot_lifetime;
  Maybe<Duration> spot_return;
  Maybe<Duration> spot_notice;
  std::optional<double> spot_price_share;
  Maybe<Duration> checkpoint_cost;
  Maybe<Duration> checkpoint_interval;
  bool best_interval = false;
  Duration restart_cost{};
  Maybe<Duration> cold_start;
  Maybe<Duration> restore;

  std::vector<Saving> savings;  // By run; empty for none.

  [[nodiscard]] Preemption preemption() const {
    return preempt.value_or(checkpoint_cost ? Preemption::kCheckpoint : Preemption::kNever);
  }
};

// Names the first two levers that contradict each other, or one that does nothing without another.
Status Check(const Scenario& scenario);

}  // namespace unidle::replay
