#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/gpu_models.h"

namespace unidle {

// A kind of node that can be had, and its price.
struct Offer {
  std::string provider;  // "cluster" for the user's own nodes, and "indicative" for the bundled prices.
  std::string instance;
  std::string gpu_name;  // As the provider or the cluster spells it.
  const GpuModel* gpu = nullptr;
  int gpus_per_node = 8;
  bool by_the_gpu = false;  // A part of a node can be had.
  double price_per_node_hour = 0;
  bool price_assumed = false;
  bool spot = false;
  std::string region;
  std::string country;         // ISO 3166, in lower case; empty where unknown.
  std::optional<double> cpus;  // These are for a node.
  std::optional<double> memory_gib;
  std::optional<double> network_gbit_per_s;
  std::optional<double> egress_price_per_gb;
  std::optional<int> nodes;  // How many there are.
  std::string partition;
};

constexpr std::string_view kOwnCluster = "cluster";
constexpr std::string_view kIndicative = "indicative";

}  // namespace unidle
