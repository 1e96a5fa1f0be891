#include "model/history.h"

#include "model/host_list.h"

namespace unidle {

std::optional<std::uint32_t> History::FindNode(Name name) const {
  if (IndexOf(name) >= node_by_name_.size() || node_by_name_[IndexOf(name)] == 0) {
    return std::nullopt;
  }
  return node_by_name_[IndexOf(name)] - 1;
}

std::vector<std::uint32_t> History::NodesOf(const Reservation& reservation) const {
  std::vector<std::uint32_t> found;
  for (const std::string& host : ExpandHostList(Text(reservation.nodes)).value_or(std::vector<std::string>())) {
    if (const auto node = FindNode(names->Find(host))) {
      found.push_back(*node);
    }
  }
  return found;
}

std::uint32_t History::AddNode(Node node) {
  if (IndexOf(node.name) >= node_by_name_.size()) {
    node_by_name_.resize(names->size());
  }
  node_by_name_[IndexOf(node.name)] = static_cast<std::uint32_t>(nodes.size() + 1);
  nodes.push_back(std::move(node));
  return static_cast<std::uint32_t>(nodes.size() - 1);
}

std::uint32_t History::NodeNamed(Name name) {
  const auto known = FindNode(name);
  return known ? *known : AddNode({.name = name, .listed = false});
}

void History::Place(Run& run, std::span<const std::pair<std::uint32_t, GpuUnits>> parts) {
  run.first_placement = static_cast<std::uint32_t>(placements.size());
  run.placement_count = static_cast<std::uint32_t>(parts.size());
  const auto count = static_cast<float>(parts.size());
  for (const auto& [node, gpus] : parts) {
    placements.push_back({node, run.cpus / count, run.memory_mib / count,
                          run.gpu_model == Name::kNone ? run.wanted_model : run.gpu_model, gpus});
  }
}

std::string DisplayId(const Run& run) { return run.unnamed ? "line " + std::to_string(run.raw_id) : run.id; }

}  // namespace unidle
