#pragma once

#include <string>
#include <vector>

#include "predict/estimate.h"

// Workload -> ranked hardware.
namespace unidle::predict {

struct Range {
  double low = 0;
  double expected = 0;
  double high = 0;
};

struct SpotRisk {
  double checkpoint_s = 0;  // To write one.
  double interval_s = 0;    // The best time between two.
  double mean_time_to_loss_s = 0;
  double slowdown = 1;  // From checkpoints, lost work and restarts.
};

// Daly's model of checkpoints and failures, for a job that stops when any of its nodes is taken away.
SpotRisk RiskOf(double checkpoint_bytes, int nodes, double node_lifetime_s);

struct Option {
  Offer offer;
  int gpus = 0;
  int nodes = 1;
  Estimate estimate;
  double price_per_hour = 0;
  std::optional<SpotRisk> spot;
  double egress_cost = 0;
  bool egress_assumed = false;
  // For all the work, or where that is not known for one unit of it, and then without egress.
  Range seconds;
  Range cost;
  bool on_frontier = false;
  double cpus_per_node = 0;  // What to ask the scheduler for.
  double host_bytes_per_node = 0;
  bool host_is_small = false;  // It cannot hold the weights.

  [[nodiscard]] int GpusPerNode() const { return gpus / nodes; }
};

struct Loser {
  const GpuModel* gpu = nullptr;
  Refusal refusal;
};

// A change of flags under which something fits.
struct Remedy {
  std::string flags;
  Option option;
};

struct Plan {
  std::vector<Option> options;  // The best first.
  std::vector<Loser> losers;    // Each GPU model but the first option's.
  std::vector<Remedy> remedies;
};

Option Price(const Request& request, const Offer& offer, int gpus, Estimate estimate);
Plan Search(const Request& request);
// For a request that nothing meets.
std::vector<Remedy> FindRemedies(const Request& request);

double ParametersOf(const Request& request);
// What a unit of work is, where that is known.
std::optional<double> SamplesPerWork(const Request& request);
std::optional<double> TokensPerWork(const Request& request);

}  // namespace unidle::predict
