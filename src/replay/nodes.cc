#include "replay/nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "model/host_list.h"

namespace unidle::replay {
namespace {

constexpr GpuUnits kUsualNode = 8 * kGpu;

// gpu2 comes before gpu10.
std::string NaturalKey(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    key.append(digits > 0 && digits < 20 ? 20 - digits : 0, '0')
        .append(name.substr(0, std::max<std::size_t>(digits, 1)));
    name.remove_prefix(std::max<std::size_t>(digits, 1));
  }
  return key;
}

Result<std::vector<Node>> RecordedNodes(const History& recorded, Names& names, Notes& notes) {
  std::vector<Node> nodes;
  if (recorded.pooled_gpus > static_cast<GpuUnits>(limits::kDevices) * kGpu) {
    return InputError("a replay takes at most a million GPUs");
  }
  for (GpuUnits left = recorded.pooled_gpus; left > 0; left -= kUsualNode) {
    notes.Warn("node_size_assumed", "with no node list, nodes are taken to have 8 GPUs; give --nodes for others");
    nodes.push_back({.name = names.Intern(fmt::format("(node {})", nodes.size() + 1))});
    nodes.back().AddCards(Name::kNone, std::min(left, kUsualNode));
  }
  if (nodes.empty()) {
    std::ranges::copy_if(recorded.nodes, std::back_inserter(nodes), &Node::listed);
  }
  std::vector<std::pair<std::string, std::size_t>> keys;
  keys.reserve(nodes.size());
  for (const Node& node : nodes) {
    keys.emplace_back(NaturalKey(names[node.name]), keys.size());
  }
  std::ranges::sort(keys);
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  for (const auto& [key, index] : keys) {
    sorted.push_back(std::move(nodes[index]));
  }
  return sorted;
}

Status Remove(const std::string& which, const Names& names, std::vector<Node>& nodes) {
  std::set<Name> gone;
  if (const auto count = ParseInteger(which)) {
    for (auto node = nodes.rbegin(); node != nodes.rend() && std::ssize(gone) < *count; ++node) {
      if (node->gpus > 0) {
        gone.insert(node->name);
      }
    }
    if (std::ssize(gone) != *count) {
      return InputError(fmt::format("remove_nodes is {}, and {} nodes have GPUs", *count, gone.size()));
    }
  } else {
    std::set<Name> present;
    std::ranges::transform(nodes, std::inserter(present, present.end()), &Node::name);
    for (const std::string& host : UNIDLE_TRY(ExpandHostList(which))) {
      if (!present.contains(names.Find(host))) {
        return InputError("remove_nodes names " + Quoted(host) + ", which is not a node of this cluster");
      }
      gone.insert(names.Find(host));
    }
  }
  std::erase_if(nodes, [&](const Node& node) { return gone.contains(node.name); });
  return {};
}

// New nodes take after the first that has their model, or else their size, or else any GPU.
Node NodeLike(const NewNodes& wanted, const std::vector<Node>& nodes, Names& names) {
  const auto has_model = [&](const Node& node) { return NamesModel(wanted.model, ModelLabel(node, names)); };
  const auto like = std::ranges::max_element(nodes, {}, [&](const Node& node) {
    return std::tuple(node.gpus > 0, has_model(node), node.gpus == wanted.gpus * kGpu);
  });
  Node node;
  Name model = names.Intern(wanted.model);
  if (like != nodes.end() && like->gpus > 0) {
    const double scale = wanted.gpus / ToGpus(like->gpus);
    const auto scaled = [&](std::optional<double> amount) { return amount ? std::optional(*amount * scale) : amount; };
    node = {.cpus = scaled(like->cpus), .memory_mib = scaled(like->memory_mib), .partitions = like->partitions};
    if (wanted.model.empty() || has_model(*like)) {
      model = like->cards.empty() ? Name::kNone : like->cards[0].model;
      node.gpu_memory_mib = like->gpu_memory_mib;
      if (like->offers.size() == 1 && !FindMigProfile(names[like->offers[0].model])) {
        node.Offer(like->offers[0].model, wanted.gpus * kGpu);
      }
    }
  }
  node.AddCards(model, wanted.gpus * kGpu);
  return node;
}

Status Divide(const Scenario& scenario, Names& names, std::vector<Node>& nodes) {
  std::int64_t wanted = 0;
  for (const auto& [partition, count] : scenario.partition_nodes) {
    wanted += count;
  }
  const auto has_gpus = [](const Node& node) { return node.gpus > 0; };
  if (const auto count = std::ranges::count_if(nodes, has_gpus); wanted != count) {
    return InputError(fmt::format("partition_nodes adds up to {} nodes, and {} have GPUs", wanted, count));
  }
  auto node = nodes.begin();
  for (const auto& [partition, count] : scenario.partition_nodes) {
    for (int i = 0; i < count; ++i, ++node) {
      node = std::find_if(node, nodes.end(), has_gpus);
      node->partitions = {names.Intern(partition)};
    }
  }
  return {};
}

}  // namespace

History WithNodes(const History& frame, std::vector<Node> nodes) {
  History history;
  history.names = std::make_shared<Names>(*frame.names);
  for (Node& node : nodes) {
    history.AddNode(std::move(node));
  }
  const auto is_here = [&](const Outage& outage) { return history.FindNode(outage.node).has_value(); };
  std::ranges::copy_if(frame.outages, std::back_inserter(history.outages), is_here);
  history.reservations = frame.reservations;
  history.quotas = frame.quotas;
  history.scheduler = frame.scheduler;
  history.knows = {.capacity = true, .jobs = true, .waits = true, .node_events = true, .quotas = true};
  return history;
}

Result<History> ChooseNodes(const History& recorded, const Scenario& scenario, Notes& notes) {
  History frame = WithNodes(recorded, {});
  Names& names = *frame.names;
  std::vector<Node> nodes = UNIDLE_TRY(RecordedNodes(recorded, names, notes));
  if (!scenario.partition_nodes.empty()) {
    UNIDLE_TRY(Divide(scenario, names, nodes));
  }
  std::vector<Node> added;
  for (const NewNodes& wanted : scenario.add_nodes) {
    Node node = NodeLike(wanted, nodes, names);
    for (int i = 0; i < wanted.count; ++i) {
      node.name = names.Intern(fmt::format("(added {})", added.size() + 1));
      added.push_back(node);
    }
  }
  if (!scenario.remove_nodes.empty()) {
    UNIDLE_TRY(Remove(scenario.remove_nodes, names, nodes));
  }
  nodes.insert(nodes.end(), added.begin(), added.end());
  for (Node& node : nodes) {
    node.cpus = node.cpus ? node.cpus : scenario.node_cpus;
    node.memory_mib = node.memory_mib ? node.memory_mib : scenario.node_memory_mib;
    if (scenario.shared_pool == true && node.gpus > 0) {
      node.partitions.clear();
    }
  }
  frame.outages = recorded.outages;
  if (!scenario.keep_quotas) {
    frame.quotas.clear();
  }
  if (!scenario.keep_reservations) {
    frame.reservations.clear();
  }
  return WithNodes(frame, std::move(nodes));
}

}  // namespace unidle::replay
