#include <fmt/core.h>

#include <algorithm>

#include "formats/merge.h"
#include "formats/plan/readers.h"

namespace unidle {
namespace {

// The least of each counts, so that a job fits on any of the nodes.
void Add(const Offer& offer, std::vector<Offer>& offers) {
  const auto same = std::ranges::find_if(offers, [&](const Offer& other) {
    return other.gpu == offer.gpu && other.gpu_name == offer.gpu_name && other.gpus_per_node == offer.gpus_per_node &&
           other.partition == offer.partition;
  });
  if (same == offers.end()) {
    offers.push_back(offer);
    return;
  }
  ++*same->nodes;
  same->cpus = std::min(same->cpus, offer.cpus);
  same->memory_gib = std::min(same->memory_gib, offer.memory_gib);
}

}  // namespace

std::vector<Offer> OffersOf(const Records& records, std::span<const GpuModel> gpus, const PriceList& prices,
                            Notes& notes) {
  const Names& names = *records.names;
  std::vector<Offer> offers;
  for (const Node& node : MergeNodes(records.nodes, names)) {
    if (!node.listed || (node.now.down && !node.now.powered_off)) {
      continue;
    }
    const bool is_cut = std::ranges::any_of(
        node.offers, [&](const CardSet& set) { return FindMigProfile(names[set.model]).has_value(); });
    for (const CardSet& cards : node.cards) {
      const std::string& name = names[cards.model];
      GpuMatch match =
          MatchGpu(node.gpu_memory_mib ? fmt::format("{} {:.0f}GB", name, *node.gpu_memory_mib / 1024) : name, gpus);
      const auto whole = std::ranges::find(node.offers, cards.model, &CardSet::model);
      const GpuUnits amount = is_cut ? (whole == node.offers.end() ? 0 : whole->gpus) : cards.gpus;
      if (!match.exact || amount < kGpu || node.device_share < kGpu || VgpuShare(name)) {
        notes.Warn(
            "cluster_unknown_gpu",
            "nodes are left out whose GPUs are shared, cut up, or not named or not in the table; --gpu-table adds one",
            name.empty() ? names[node.name] : name);
        continue;
      }
      const Price price = prices.For(*match.model, name);
      const int count = static_cast<int>(amount / kGpu);
      Offer offer{.provider = std::string(kOwnCluster),
                  .gpu_name = name,
                  .gpu = match.model,
                  .gpus_per_node = count,
                  .by_the_gpu = true,
                  .price_per_node_hour = price.per_gpu_hour * count,
                  .price_assumed = price.assumed,
                  .cpus = node.cpus,
                  .memory_gib = node.memory_mib ? std::optional(*node.memory_mib / 1024) : std::nullopt,
                  .egress_price_per_gb = 0,
                  .nodes = 1};
      // A job stays within one partition.
      for (const Name partition : node.partitions.empty() ? std::vector{Name::kNone} : node.partitions) {
        offer.partition = names[partition];
        Add(offer, offers);
      }
    }
  }
  return offers;
}

}  // namespace unidle
