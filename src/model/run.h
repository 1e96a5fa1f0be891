#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "model/gpu.h"
#include "model/names.h"

namespace unidle {

enum class Outcome : std::uint8_t {
  kUnknown,
  kCompleted,
  kFailed,
  kCancelled,
  kTimeout,
  kInterrupted,
  kRunning,
  kPending
};
enum class Kind : std::uint8_t { kUnknown, kTraining, kServing, kBatch, kInteractive };

constexpr std::array<std::string_view, 8> kOutcomeNames = {"unknown", "completed",   "failed",  "cancelled",
                                                           "timeout", "interrupted", "running", "pending"};
constexpr std::array<std::string_view, 5> kKindNames = {"unknown", "training", "serving", "batch", "interactive"};

// Where a record came from. Later ones lose to earlier ones when two describe the same run.
// A kept pod is one from a listing that a store has held on to, so that it is part of the history.
enum class Origin : std::uint8_t { kAccounting, kTable, kKeptPod, kPodMetrics, kQueue, kPodList, kTelemetry };

// What a run's `gpus` counts until the nodes are known; History holds kCards and kUnknown only.
enum class GpuCount : std::uint8_t {
  kCards,
  kDevices,       // As the scheduler advertises them: whole cards, MIG instances, time slices or vGPUs.
  kMigInstances,  // Already as shares of a card, but perhaps time-sliced.
  kShards,
  kMpsShares,
  kMemoryMib,
  kUnknown,
};

// What the scheduler says kept a job waiting.
enum class WaitReason : std::uint8_t { kUnknown, kQueue, kQuota, kReservation };

// One GPU, or a share of one, that a record says more about than its count.
struct Slot {
  Name node = Name::kNone;
  int index = -1;
  Name card = Name::kNone;  // A UUID, or the group of fractions that share the card.
  GpuUnits gpus = kGpu;
  std::optional<double> mean_kernel;  // 0 to 1, over the whole run.
  std::optional<double> peak_memory_mib;
  std::optional<double> total_memory_mib;
};

// What few records have, kept apart so that a Run stays small.
struct RunDetail {
  std::vector<Slot> slots;
  std::optional<double> peak_kernel;  // Slurm's gres/gpuutil: a high-water mark, not a mean.
  Maybe<Time> ready;                  // When a pod first passed its readiness check.
  Name failed_node = Name::kNone;
  GpuUnits least_gpus = 0;  // For a fraction that asks for compute as well as memory: the larger counts.
};

// One stay of a job on the cluster: its wait and, if it started, its allocation. A requeued job has several.
struct Run {
  std::string id;  // "7", "7_3", "7+1" or "namespace/pod".
  Maybe<Time> submit;
  Maybe<Time> eligible;  // Absent while the job is held or waits for another.
  Maybe<Time> start;
  Maybe<Time> end;  // Absent while it goes on, unless the record says how long it has run.
  Maybe<Duration> limit;
  Duration suspended{};
  GpuUnits gpus = 0;
  std::shared_ptr<RunDetail> detail;
  float cpus = 0;  // 0 where not recorded, as is memory: an unknown need blocks nothing.
  float memory_mib = 0;
  std::uint32_t raw_id = 0;  // Slurm's number for an array task or a part of a heterogeneous job.
  std::uint32_t node_count = 0;
  std::uint32_t copies = 1;  // Waiting array tasks share one record.
  std::uint32_t first_placement = 0;
  std::uint32_t placement_count = 0;
  Name cluster = Name::kNone;
  Name name = Name::kNone;
  Name user = Name::kNone;
  Name account = Name::kNone;
  Name partition = Name::kNone;  // A waiting job may list several, joined by commas.
  Name qos = Name::kNone;
  Name reservation = Name::kNone;
  Name nodes = Name::kNone;  // A host list.
  Name gpu_model = Name::kNone;
  Name wanted_model = Name::kNone;
  Outcome outcome = Outcome::kUnknown;
  Kind kind = Kind::kUnknown;
  Origin origin = Origin::kAccounting;
  GpuCount counted_in = GpuCount::kCards;
  WaitReason wait_reason = WaitReason::kUnknown;
  bool start_assumed : 1 = false;  // The record has no start, so its submit time stands in.
  bool undated : 1 = false;        // The record has a length and no time at all.
  bool unnamed : 1 = false;        // `id` was made from the row's content.
  bool node_failed : 1 = false;
  bool holds_for_fractions : 1 = false;  // A pod that keeps a whole card for the fractions on it.

  [[nodiscard]] Span held() const { return start ? Span{*start, end.value_or(kDistantFuture)} : kNever; }
  [[nodiscard]] double GpuHoursIn(Span window) const { return ToGpus(gpus) * Hours(held().Within(window).length()); }
  [[nodiscard]] Span waiting() const {
    return eligible && !start_assumed ? Span{*eligible, start.value_or(end.value_or(kDistantFuture))} : kNever;
  }
  // Whether it comes from a view of the present, which leaves out what has ended or been deleted.
  [[nodiscard]] bool from_listing() const { return origin == Origin::kQueue || origin == Origin::kPodList; }
  [[nodiscard]] bool is_pod() const {
    return origin == Origin::kKeptPod || origin == Origin::kPodMetrics || origin == Origin::kPodList;
  }
  // Whether the record was made before the run had ended.
  [[nodiscard]] bool is_open() const { return outcome == Outcome::kRunning || outcome == Outcome::kPending; }
  [[nodiscard]] const std::vector<Slot>& slots() const;
  // For writing. Copies of a Run share their detail until one of them calls this.
  RunDetail& Detail();
};

// Reads a state in the words of Slurm, Kubernetes or a public trace.
Outcome OutcomeOf(std::string_view state);
// Infers the kind from the words of a job's name, partition or label; kUnknown if none tells.
Kind KindOf(std::string_view text);

}  // namespace unidle
