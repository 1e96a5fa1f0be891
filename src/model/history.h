#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/cluster.h"
#include "model/names.h"
#include "model/notes.h"
#include "model/run.h"
#include "model/telemetry.h"

namespace unidle {

// A run's part on one node.
struct Placement {
  std::uint32_t node = 0;
  float cpus = 0;
  float memory_mib = 0;
  Name type = Name::kNone;  // Of its GPUs, where known.
  GpuUnits gpus = 0;
};

// What the input is able to tell. Each gap turns some figure into "unknown".
struct Knowledge {
  bool capacity = false;
  bool jobs = false;       // There are job or pod records, or a count of the GPUs in use.
  bool gpu_counts = true;  // The records say how many GPUs jobs held.
  bool waits = false;      // They show every job that waited, and from when.
  bool all_users = true;
  bool node_events = false;
  bool quotas = false;
  bool dates = true;
};

enum class Scheduler : std::uint8_t { kUnknown, kSlurm, kKubernetes };

// A snapshot is a history of one nominal hour in which nothing changes, so its GPU-hours are GPUs.
constexpr Span kSnapshotSpan{Time{}, Time{std::chrono::hours{1}}};

// The cluster name that marks records as made up. Reports repeat the label.
constexpr std::string_view kSyntheticCluster = "synthetic-demo";

// Everything known about one cluster over time.
struct History {
  std::shared_ptr<Names> names = std::make_shared<Names>();
  std::vector<Node> nodes;
  std::vector<Run> runs;
  std::vector<Placement> placements;
  std::vector<Outage> outages;
  std::vector<Failure> failures;
  std::vector<Reservation> reservations;
  std::vector<Quota> quotas;
  std::shared_ptr<const Telemetry> telemetry;  // Null without any.
  GpuUnits pooled_gpus = 0;                    // Capacity that is stated as a count, with no nodes.
  Span queried = kAlways;                      // The period that a live source was asked for.
  Knowledge knows;
  Scheduler scheduler = Scheduler::kUnknown;
  bool snapshot = false;

  [[nodiscard]] const std::string& Text(Name name) const { return (*names)[name]; }
  [[nodiscard]] std::span<const Placement> PlacementsOf(const Run& run) const {
    return std::span(placements).subspan(run.first_placement, run.placement_count);
  }

  [[nodiscard]] std::optional<std::uint32_t> FindNode(Name name) const;
  // Those of its hosts that are known.
  [[nodiscard]] std::vector<std::uint32_t> NodesOf(const Reservation& reservation) const;
  // Adds a node that is not listed, where the name is new.
  std::uint32_t NodeNamed(Name name);
  std::uint32_t AddNode(Node node);
  // Gives the run these nodes and GPUs, and an even share of its CPUs and memory on each.
  void Place(Run& run, std::span<const std::pair<std::uint32_t, GpuUnits>> parts);

 private:
  std::vector<std::uint32_t> node_by_name_;  // Holds index + 1.
};

// The id to show: a row that had none is named by its line.
std::string DisplayId(const Run& run);

}  // namespace unidle
