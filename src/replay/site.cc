#include "replay/site.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/input_limits.h"
#include "ledger/eligibility.h"
#include "replay/nodes.h"

namespace unidle::replay {
namespace {

using placement::kUnbounded;

std::int64_t Amount(std::optional<double> amount, double factor) {
  return amount ? std::llrint(std::min(*amount * factor, static_cast<double>(kUnbounded))) : kUnbounded;
}

int CardsOf(const Node& node) { return static_cast<int>((node.gpus + kGpu - 1) / kGpu); }

placement::MachineSpec SpecOf(const Node& node, const Names& names, const Scenario& scenario) {
  placement::MachineSpec spec{Amount(node.cpus, 1000), Amount(node.memory_mib, 1), CardsOf(node)};
  spec.millicpus_kept_per_gpu = std::llrint(scenario.cpus_kept_per_gpu.value_or(0) * 1000);
  const std::string model = ModelLabel(node, names);
  GpuUnits uncut = 0;
  for (const CardSet& offer : node.offers) {
    if (const auto profile = FindMigProfile(names[offer.model], model)) {
      spec.mig_slices = profile->card_slices;
    } else {
      uncut += offer.gpus;
    }
  }
  if (spec.mig_slices > 0) {
    spec.mig_only = std::max(spec.gpus - static_cast<int>(uncut / kGpu), 0);
  } else if (scenario.sharing == Sharing::kMig) {
    spec.mig_slices = placement::MigSlicesOf(model);
  }
  return spec;
}

Site Describe(History frame, const Scenario& scenario) {
  Site site{.frame = std::move(frame)};
  const History& history = site.frame;
  for (const Reservation& reservation : history.reservations) {
    site.reserved_nodes.push_back(history.NodesOf(reservation));
  }
  std::vector<std::string> reservations(history.nodes.size());
  for (std::size_t i = 0; i < site.reserved_nodes.size(); ++i) {
    for (const std::uint32_t node : site.reserved_nodes[i]) {
      reservations[node] += fmt::format("{},", IndexOf(history.reservations[i].name));
    }
  }
  std::map<std::tuple<std::string, std::string, bool, std::optional<double>>, std::uint32_t> kinds;
  for (std::uint32_t i = 0; i < history.nodes.size(); ++i) {
    const Node& node = history.nodes[i];
    placement::MachineSpec& spec = site.specs.emplace_back(SpecOf(node, *history.names, scenario));
    const auto [kind, is_new] = kinds.try_emplace(
        {DescribeOffer(node, history), reservations[i], node.gpus > 0, node.gpu_memory_mib}, kinds.size());
    if (is_new) {
      site.kind_examples.push_back(i);
    }
    spec.kind = kind->second;
    spec.rack = scenario.rack_size && !scenario.composable ? i / static_cast<std::uint32_t>(*scenario.rack_size) : 0;
  }
  return site;
}

void Absorb(const Node& node, Node& pool) {
  for (const CardSet& cards : node.cards) {
    pool.AddCards(cards.model, cards.gpus);
  }
  for (const CardSet& offer : node.offers) {
    pool.Offer(offer.model, offer.gpus);
  }
  for (const auto amount : {&Node::cpus, &Node::memory_mib}) {
    pool.*amount = pool.*amount && node.*amount ? std::optional(*(pool.*amount) + *(node.*amount)) : std::nullopt;
  }
  pool.lifetime = {std::min(pool.lifetime.from, node.lifetime.from), std::max(pool.lifetime.to, node.lifetime.to)};
}

// The like nodes of a rack become one, under the name of the first, which stands in any reservation for them all.
History Compose(const Site& site, std::uint32_t rack_size, Notes& notes) {
  std::vector<Node> pools;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> pool_of;
  for (std::uint32_t i = 0; i < site.specs.size(); ++i) {
    const auto [entry, is_new] = pool_of.try_emplace({i / rack_size, site.specs[i].kind}, pools.size());
    if (is_new) {
      pools.push_back(site.frame.nodes[i]);
    } else {
      Absorb(site.frame.nodes[i], pools[entry->second]);
    }
  }
  History frame = WithNodes(site.frame, std::move(pools));
  if (!site.frame.outages.empty()) {
    notes.Warn("outages_ignored", "composable racks are replayed without the recorded outages of their nodes");
  }
  frame.outages.clear();
  return frame;
}

}  // namespace

Result<Site> MakeSite(const History& frame, const Scenario& scenario, Notes& notes) {
  Site site = Describe(WithNodes(frame, frame.nodes), scenario);
  if (scenario.composable) {
    site = Describe(Compose(site, static_cast<std::uint32_t>(scenario.rack_size.value_or(1)), notes), scenario);
  }
  std::size_t cards = 0;
  for (const placement::MachineSpec& spec : site.specs) {
    cards += static_cast<std::size_t>(spec.gpus);
    if (spec.gpus > placement::kMostCards || cards > limits::kDevices) {
      return InputError("a replay takes at most a million GPUs, and 4,096 in one node or composable rack");
    }
  }
  if (cards == 0) {
    return InputError("no node with a GPU is left");
  }
  site.spot.resize(site.specs.size());
  int spot_left = scenario.spot_nodes.value_or(0);
  for (std::size_t i = site.specs.size(); i-- > 0 && spot_left > 0;) {
    if (site.specs[i].gpus > 0) {
      site.spot[i] = site.frame.nodes[i].cloud = true;
      --spot_left;
    }
  }
  if (spot_left > 0) {
    return InputError(fmt::format("spot_nodes is {}, and {} nodes have GPUs", *scenario.spot_nodes,
                                  *scenario.spot_nodes - spot_left));
  }
  return site;
}

}  // namespace unidle::replay
