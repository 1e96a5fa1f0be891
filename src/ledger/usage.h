#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "ledger/window.h"
#include "model/buckets.h"
#include "model/history.h"

namespace unidle {

// Kernel time under this for kIdleAfter, or for a whole shorter run, is idle rather than stalled.
constexpr double kQuietKernel = 0.05;
constexpr Duration kIdleAfter = std::chrono::minutes{15};

// A mean weighted by GPU-hours.
struct Mean {
  double sum = 0;
  double weight = 0;

  void Add(std::optional<double> value, double hours) {
    if (value) {
      sum += *value * hours;
      weight += hours;
    }
  }
  void Add(const Mean& other) {
    sum += other.sum;
    weight += other.weight;
  }
  [[nodiscard]] std::optional<double> value() const { return weight > 0 ? std::optional(sum / weight) : std::nullopt; }
};

struct Activity {
  Mean kernel;
  Mean sm;
  Mean occupancy;
  Mean tensor;
  Mean dram;
  Mean power_w;  // Its sum is watt-hours.

  void Add(const Activity& other);
};

// Behaviour that findings look for. Hours are GPU-hours inside the window.
struct Patterns {
  double never_used_hours = 0;
  double periodic_stall_hours = 0;
  double startup_hours = 0;  // Before the first kernel.
  double hang_hours = 0;
  Duration stall_period{};
  std::int64_t steps = 0;   // From one sample to the next.
  std::int64_t swings = 0;  // Steps that are large.
  std::optional<double> peak_memory_mib;
  std::optional<double> total_memory_mib;
};

// What was measured of one run.
struct RunUsage {
  static constexpr std::uint32_t kAnyNode = UINT32_MAX;

  std::vector<std::pair<std::uint32_t, Buckets>> by_node;
  Activity activity;
  Patterns patterns;
  std::vector<std::pair<Span, double>> idle_stretches;  // Of each GPU, with how much of that GPU the run held.
  bool from_mean = false;  // Only a mean over the run is known, so idle time and stalls cannot be told apart.

  Buckets& On(std::uint32_t node);
};

// Measurements tied to runs.
struct Usage {
  std::vector<std::uint32_t> index_of_run;  // Into `runs`, plus one; 0 for a run that nothing measured.
  std::deque<RunUsage> runs;
  std::vector<Buckets> by_bin;          // Of the selected runs.
  std::vector<float> measured_by_cell;  // By node, then bin.
  std::vector<float> kernel_by_cell;
  Activity sampled;  // Of every GPU that was sampled, held or not.

  [[nodiscard]] const RunUsage* Of(std::size_t run) const {
    return run < index_of_run.size() && index_of_run[run] != 0 ? &runs[index_of_run[run] - 1] : nullptr;
  }
  RunUsage& For(std::size_t run);
  // Spreads GPU-hours that were measured over `span` across the timeline and the node's cells.
  void Plot(const Bins& bins, std::uint32_t node, Span span, Bucket bucket, double hours);
};

// The times in which every GPU of the run was idle, in order.
std::vector<Span> WhollyIdle(const Run& run, const RunUsage& usage);
// The GPU-hours that a serving run held before it served, inside the window; 0 if that was too short or too long to be
// a cold start.
double ColdStartHours(const Run& run, const RunUsage* usage, Span window);

using RunFilter = std::function<bool(const Run&)>;

// Joins telemetry and per-job summaries to runs. Adds to the history what only telemetry knows: its nodes,
// runs for GPUs that are in use with no record, and Xid and ECC errors.
Result<Usage> MeasureUsage(History& history, const Bins& bins, const RunFilter& selected, Notes& notes);

}  // namespace unidle
