#include "ledger/hosts.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "ledger/frames.h"

namespace unidle {
namespace {

using NodeOfCard = std::vector<std::optional<std::uint32_t>>;

// "GPU01.cluster.local" becomes "gpu01". An address stays whole.
std::string ShortName(std::string_view host) {
  return Lower(host.find_first_not_of("0123456789.") == std::string_view::npos ? host : Cut(host, '.').first);
}

// Every spelling that names one node only.
class NodeFinder {
 public:
  explicit NodeFinder(const History& history) {
    for (std::uint32_t i = 0; i < history.nodes.size(); ++i) {
      exact_[history.Text(history.nodes[i].name)] = i;
      Add(history.Text(history.nodes[i].name), i);
      for (const std::string& alias : history.nodes[i].aliases) {
        Add(alias, i);
      }
    }
  }

  [[nodiscard]] std::optional<std::uint32_t> Find(const Card& card) const {
    for (const auto& [rank, host] : card.hosts) {
      for (const std::string_view name :
           card.host_is_file_name ? Split(host, '/') : std::vector<std::string_view>{host}) {
        if (const auto found = exact_.find(std::string(name)); found != exact_.end()) {
          return found->second;
        }
        if (const auto found = loose_.find(ShortName(name)); found != loose_.end() && found->second) {
          return found->second;
        }
      }
    }
    return std::nullopt;
  }

 private:
  void Add(std::string_view name, std::uint32_t node) {
    const auto [entry, is_new] = loose_.try_emplace(ShortName(name), node);
    if (entry->second != node) {
      entry->second.reset();
    }
  }

  std::unordered_map<std::string, std::uint32_t> exact_;
  std::unordered_map<std::string, std::optional<std::uint32_t>> loose_;
};

const std::string& HostOf(const Card& card) { return card.hosts.begin()->second; }

// A host under an unknown name is the node on which the jobs in its labels ran.
void MatchByLabels(const History& history, const HolderIndex& holders, NodeOfCard& node_of) {
  const Telemetry& telemetry = *history.telemetry;
  std::map<std::string, std::set<std::uint32_t>> candidates;
  for (std::uint32_t holder = 0; holder < telemetry.holders().size(); ++holder) {
    const std::vector<std::uint32_t>& runs = holders.RunsOf(holder);
    if (runs.empty() || std::ranges::any_of(runs, [&](std::uint32_t run) {
          return history.runs[run].nodes != history.runs[runs[0]].nodes;
        })) {
      continue;
    }
    const auto parts = history.PlacementsOf(history.runs[runs[0]]);
    for (const std::uint32_t device : telemetry.holders()[holder].devices) {
      if (parts.size() == 1) {
        candidates[HostOf(telemetry.cards()[telemetry.devices()[device].card])].insert(parts[0].node);
      }
    }
  }
  for (std::size_t card = 0; card < node_of.size(); ++card) {
    const std::set<std::uint32_t>& nodes = candidates[HostOf(telemetry.cards()[card])];
    if (!node_of[card] && nodes.size() == 1) {
      node_of[card] = *nodes.begin();
    }
  }
}

std::vector<std::uint32_t> GpuNodes(const History& history) {
  std::set<std::uint32_t> nodes;
  for (std::uint32_t i = 0; i < history.nodes.size(); ++i) {
    if (history.nodes[i].gpus > 0) {
      nodes.insert(i);
    }
  }
  for (const Placement& part : history.placements) {
    if (part.gpus > 0) {
      nodes.insert(part.node);
    }
  }
  return {nodes.begin(), nodes.end()};
}

void MatchTheRest(History& history, NodeOfCard& node_of, Notes& notes) {
  const std::vector<Card>& cards = history.telemetry->cards();
  const std::vector<std::uint32_t> gpu_nodes = GpuNodes(history);
  std::set<std::string> hosts;
  for (const Card& card : cards) {
    hosts.insert(HostOf(card));
  }
  const bool any_matched = std::ranges::any_of(node_of, [](const auto& node) { return node.has_value(); });
  const bool listed = std::ranges::any_of(history.nodes, &Node::listed);
  for (std::size_t i = 0; i < cards.size(); ++i) {
    if (node_of[i]) {
      continue;
    }
    const bool nameless = cards[i].host_is_file_name || HostOf(cards[i]).contains("dcgm");
    if (hosts.size() == 1 && gpu_nodes.size() == 1 && nameless) {
      node_of[i] = gpu_nodes[0];
    } else if (gpu_nodes.empty() || (any_matched && !listed)) {
      node_of[i] = history.NodeNamed(history.names->Intern(HostOf(cards[i])));
    } else {
      // Counting it as a further node would count the same GPUs twice if only the names differ.
      notes.Warn("telemetry_unmatched", "telemetry from hosts that match no known node is left out", HostOf(cards[i]));
    }
  }
}

void PlaceByLabels(History& history, const HolderIndex& holders, const NodeOfCard& node_of) {
  const Telemetry& telemetry = *history.telemetry;
  for (std::uint32_t holder = 0; holder < telemetry.holders().size(); ++holder) {
    std::map<std::uint32_t, GpuUnits> shares;
    GpuUnits total = 0;
    for (const std::uint32_t device : telemetry.holders()[holder].devices) {
      if (const auto node = node_of[telemetry.devices()[device].card]) {
        shares[*node] += telemetry.devices()[device].share;
        total += telemetry.devices()[device].share;
      }
    }
    for (const std::uint32_t index : holders.RunsOf(holder)) {
      Run& run = history.runs[index];
      const auto parts = history.PlacementsOf(run);
      const bool same_nodes = parts.size() == shares.size() && std::ranges::all_of(parts, [&](const Placement& part) {
                                return shares.contains(part.node);
                              });
      std::vector<std::pair<std::uint32_t, GpuUnits>> labelled(shares.begin(), shares.end());
      if (labelled.size() == 1) {
        labelled[0].second = run.gpus;
      }
      if (!run.start || (labelled.size() != 1 && total != run.gpus) || labelled.empty()) {
        continue;
      }
      if (parts.empty()) {
        history.Place(run, labelled);
      } else if (same_nodes) {
        for (Placement& part : std::span(history.placements).subspan(run.first_placement, run.placement_count)) {
          part.gpus = labelled.size() == 1 ? run.gpus : shares[part.node];
        }
      }
    }
  }
}

// With one machine in the telemetry and none in the records, the jobs ran on it.
void PlaceOnOnlyNode(History& history) {
  if (history.nodes.size() != 1) {
    return;
  }
  for (Run& run : history.runs) {
    if (run.start && run.placement_count == 0) {
      history.Place(run, std::vector{std::pair(std::uint32_t{0}, run.gpus)});
    }
  }
}

// Telemetry is the capacity only if it shows every GPU that the records say was held.
void TakeCapacityFromCards(History& history, const NodeOfCard& node_of, Notes& notes) {
  const Telemetry& telemetry = *history.telemetry;
  std::vector<Node> nodes = history.nodes;
  std::set<std::pair<std::string, int>> places;
  const bool whole_window = history.knows.jobs || history.snapshot;
  for (Node& node : nodes) {
    node.lifetime = whole_window ? kAlways : kNever;
  }
  for (std::size_t i = 0; i < node_of.size(); ++i) {
    if (!node_of[i]) {
      continue;
    }
    const Card& card = telemetry.cards()[i];
    Node& node = nodes[node_of[i].value_or(0)];
    node.listed = true;
    // A card that replaces another has a new UUID and the same place.
    if (card.index < 0 || card.host_is_file_name || history.snapshot ||
        places.emplace(HostOf(card), card.index).second) {
      node.AddCards(history.names->Intern(card.model), VgpuShare(card.model).value_or(kGpu));
    }
    for (const auto& [instance, device] : card.devices) {
      const Span sampled = whole_window ? kAlways : SampledSpan(telemetry, telemetry.devices()[device]);
      node.lifetime = {std::min(node.lifetime.from, sampled.from), std::max(node.lifetime.to, sampled.to)};
    }
  }
  const bool covered = std::ranges::all_of(history.runs, [&](const Run& run) {
    const auto parts = history.PlacementsOf(run);
    return run.gpus == 0 || !run.start || (!parts.empty() && std::ranges::all_of(parts, [&](const Placement& part) {
             return part.gpus <= nodes[part.node].gpus;
           }));
  });
  if (!covered || !history.knows.dates) {
    return;
  }
  history.nodes = std::move(nodes);
  history.knows.capacity = true;
  if (history.knows.jobs) {
    notes.Warn("capacity_from_telemetry",
               "capacity is the GPUs seen in telemetry; add the node list to count the others");
  }
}

}  // namespace

HolderIndex::HolderIndex(const History& history) : runs_(history.telemetry->holders().size()) {
  std::unordered_map<std::string_view, std::uint32_t> by_id;
  for (std::uint32_t i = 1; i < runs_.size(); ++i) {
    by_id[history.telemetry->holders()[i].id] = i;
  }
  for (std::uint32_t i = 0; i < history.runs.size() && !by_id.empty(); ++i) {
    const Run& run = history.runs[i];
    if (run.gpus == 0 && !run.holds_for_fractions) {
      continue;
    }
    const std::string raw_id =
        run.raw_id == 0 || run.unnamed ? std::string(Cut(run.id, '/').second) : std::to_string(run.raw_id);
    for (const std::string_view id : {std::string_view(run.id), std::string_view(raw_id)}) {
      const auto found = by_id.find(id);
      if (found != by_id.end() && (runs_[found->second].empty() || runs_[found->second].back() != i)) {
        runs_[found->second].push_back(i);
        any_match_ = true;
      }
    }
  }
}

std::vector<std::vector<std::uint32_t>> MatchHosts(History& history, const HolderIndex& holders, Notes& notes) {
  const Telemetry& telemetry = *history.telemetry;
  const NodeFinder finder(history);
  NodeOfCard node_of;
  for (const Card& card : telemetry.cards()) {
    node_of.push_back(finder.Find(card));
  }
  MatchByLabels(history, holders, node_of);
  MatchTheRest(history, node_of, notes);
  PlaceByLabels(history, holders, node_of);
  PlaceOnOnlyNode(history);
  if (!history.knows.capacity) {
    TakeCapacityFromCards(history, node_of, notes);
  }

  std::vector<std::size_t> order(node_of.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t card) {
    return std::tie(telemetry.cards()[card].index, telemetry.cards()[card].key);
  });
  std::vector<std::vector<std::uint32_t>> devices_on(history.nodes.size());
  for (const std::size_t card : order) {
    const std::optional<std::uint32_t> node = node_of[card];
    if (!node) {
      continue;
    }
    for (const auto& [instance, device] : telemetry.cards()[card].devices) {
      devices_on[*node].push_back(device);
    }
    // Slurm's GRES often has no type, and telemetry knows the model.
    std::vector<CardSet>& sets = history.nodes[*node].cards;
    if (sets.size() == 1 && sets[0].model == Name::kNone) {
      sets[0].model = history.names->Intern(telemetry.cards()[card].model);
    }
  }
  return devices_on;
}

}  // namespace unidle
