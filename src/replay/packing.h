#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/packing.h"
#include "placement/rater.h"
#include "placement/shortage.h"

// Pods arrive one by one and never leave, as in the experiments of Weng et al. (USENIX ATC 2023).
namespace unidle::replay {

struct PackingOptions {
  std::vector<placement::Policy> policies;
  // The paper's protocol: for each seed, shuffle the pods and the nodes, and add or drop pods at random until they
  // ask for this share of the GPUs. Without it, the pods come in the file's order, once.
  std::optional<double> inflate_to;
  std::size_t seeds = 1;
  std::uint64_t first_seed = 1;
  bool learn = false;  // Under the protocol, do not tell the policies the mix.
};

// Over the seeds. All shares are in percent.
struct Spread {
  double mean = 0;
  std::optional<double> deviation;
};

struct PackingPoint {
  int arrived = 0;  // Of the cluster's GPUs, as is `allocated`.
  Spread allocated;
  Spread fragmented;  // Of the free GPUs, by the paper's measure.
};

struct PackingResult {
  placement::Policy policy = placement::Policy::kUnidle;
  std::vector<PackingPoint> curve;
  Spread allocated;  // At the end.
  Spread fragmented;
  double cpu_s = 0;  // For one seed.
  // These are kept only for a run in the file's order.
  std::vector<std::vector<placement::Seat>> seats;  // By group; empty for one that was refused.
  std::array<std::int64_t, placement::kShortageNames.size()> refused_pods{};
  std::int64_t split_gangs = 0;  // Placed on more than one rack.

  [[nodiscard]] const PackingPoint* At(int arrived) const;
};

struct Packing {
  PackingProblem problem;
  PackingOptions options;
  std::int64_t gpus = 0;
  std::int64_t pods = 0;
  double asked_gpus = 0;
  std::optional<double> ceiling;  // In percent.
  std::vector<PackingResult> results;
};

Result<Packing> Pack(PackingProblem problem, const PackingOptions& options);

}  // namespace unidle::replay
