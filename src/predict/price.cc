#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "model/checkpointing.h"
#include "predict/job.h"
#include "predict/plan.h"

namespace unidle::predict {
namespace {

// Round assumptions, which the report states where they count.
constexpr double kCheckpointBytesPerS = 1e9;  // From each node.
constexpr double kCheckpointPauseS = 5;
constexpr double kRestartS = 600;
constexpr double kUsualEgressPrice = 0.09;
constexpr double kCpusPerGpu = 8;
constexpr double kHostBytesPerGpu = 16 * kGibibyte;

struct Saved {
  double weights = 0;  // What is trained, in bytes.
  double checkpoint = 0;
};

Saved SavedBy(const Request& request) {
  if (const auto* training = std::get_if<Training>(&request.workload)) {
    const Network& network = training->network;
    const Layout whole;
    const Job job{network, training->recipe, whole};
    double trained = training->recipe.method == Method::kFull ? network.Parameters() : 0;
    for (std::size_t layer = 0; layer < network.layers.size() && training->recipe.method != Method::kFull; ++layer) {
      trained += job.Dense(network.blocks[network.layers[layer]]).trained;
    }
    return {trained * training->recipe.ElementBytes(),
            trained * (std::max(job.WeightBytes(), job.MasterBytes()) + job.MomentBytes())};
  }
  const auto* dry_run = std::get_if<DryRun>(&request.workload);
  const double bytes = dry_run != nullptr ? dry_run->recording.gradient_bytes : 0;
  return {bytes, 3 * bytes};
}

void SizeHost(const Request& request, Option& option) {
  const Offer& offer = option.offer;
  const double gpus = option.GpusPerNode();
  // Each rank passes its own weights through the host while it loads or saves.
  const double weights = option.estimate.memory.peaks.parts[static_cast<std::size_t>(MemoryPart::kWeights)];
  const double staged =
      std::max(gpus * weights, std::holds_alternative<DryRun>(request.workload) ? 4 * ParametersOf(request) * gpus : 0);
  // The node's system and kubelet keep some of it.
  const double share = 0.9 * gpus / offer.gpus_per_node;
  option.cpus_per_node = std::max(1.0, std::floor(std::min(kCpusPerGpu * gpus, share * offer.cpus.value_or(INFINITY))));
  option.host_bytes_per_node =
      std::min(kHostBytesPerGpu * gpus + staged, share * offer.memory_gib.value_or(INFINITY) * kGibibyte);
  option.host_is_small = option.host_bytes_per_node < staged;
}

}  // namespace

SpotRisk RiskOf(double checkpoint_bytes, int nodes, double node_lifetime_s) {
  const double write = kCheckpointPauseS + checkpoint_bytes / (nodes * kCheckpointBytesPerS);
  const double mean = node_lifetime_s / nodes;
  const double interval = BestIntervalSeconds(write, mean);
  return {write, interval, mean, mean * std::exp(kRestartS / mean) * std::expm1((interval + write) / mean) / interval};
}

Option Price(const Request& request, const Offer& offer, int gpus, Estimate estimate) {
  Option option{offer, gpus, (gpus + offer.gpus_per_node - 1) / offer.gpus_per_node, std::move(estimate)};
  option.price_per_hour =
      offer.price_per_node_hour * (offer.by_the_gpu ? 1.0 * gpus / offer.gpus_per_node : option.nodes);
  const Saved saved = SavedBy(request);
  if (offer.spot) {
    option.spot = RiskOf(saved.checkpoint, option.nodes, request.spot_lifetime_s);
  }
  if (request.work) {
    const std::optional<double> price =
        request.egress_price_per_gb ? request.egress_price_per_gb : offer.egress_price_per_gb;
    option.egress_cost = request.egress_bytes.value_or(saved.weights) / 1e9 * price.value_or(kUsualEgressPrice);
    option.egress_assumed = !price && option.egress_cost > 0;
  }
  const double seconds =
      request.work.value_or(1) * option.estimate.SecondsPerWork() * (option.spot ? option.spot->slowdown : 1);
  const Spread error = option.estimate.time_error;
  option.seconds = {seconds * error.low, seconds, seconds * error.high};
  const auto cost = [&](double time) { return time / 3600 * option.price_per_hour + option.egress_cost; };
  option.cost = {cost(option.seconds.low), cost(seconds), cost(option.seconds.high)};
  SizeHost(request, option);
  return option;
}

double ParametersOf(const Request& request) {
  if (const auto* dry_run = std::get_if<DryRun>(&request.workload)) {
    return dry_run->recording.parameters;
  }
  const auto* training = std::get_if<Training>(&request.workload);
  return (training != nullptr ? training->network : std::get<Serving>(request.workload).network).Parameters();
}

std::optional<double> SamplesPerWork(const Request& request) {
  const auto* dry_run = std::get_if<DryRun>(&request.workload);
  return dry_run != nullptr ? dry_run->recording.samples_per_step : 1;
}

std::optional<double> TokensPerWork(const Request& request) {
  if (const auto* training = std::get_if<Training>(&request.workload)) {
    return training->network.fixed_sequence > 0 ? std::nullopt : std::optional(training->recipe.sequence);
  }
  if (const auto* serving = std::get_if<Serving>(&request.workload)) {
    return serving->service.output_tokens > 0 ? std::optional(serving->service.output_tokens) : std::nullopt;
  }
  return std::get<DryRun>(request.workload).recording.tokens_per_step;
}

}  // namespace unidle::predict
