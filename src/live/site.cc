#include "live/site.h"

#include <numeric>
#include <set>

#include "base/input_limits.h"
#include "base/text.h"

namespace unidle::live {
namespace {

// Choosing a node costs time for each kind. Nodes beyond this many share one, which is slower to refuse but as right.
constexpr std::size_t kMostKinds = 64;

std::string KindOf(const kube::Node& node, const GpuCount& gpus) {
  std::string kind = std::to_string(gpus.milli());
  for (const char* key : {"nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "amd.com/gpu.product-name",
                          "node.kubernetes.io/instance-type", "kai.scheduler/node-pool"}) {
    kind.append(" ").append(kube::ValueOf(node.labels, key));
  }
  for (const kube::Taint& taint : node.taints) {
    kind += taint.is_hard() ? " " + taint.key : "";
  }
  return kind;
}

}  // namespace

Site::Site(const Mirror& mirror) {
  for (const auto& [name, node] : mirror.All<kube::Node>()) {
    by_name_[node->name] = size();
    by_hostname_.emplace(kube::ValueOf(node->labels, "kubernetes.io/hostname"), size());
    gpus_.push_back(CountGpus(node->allocatable, ReplicasOn(*node)));
    most_replicas_ = std::max(most_replicas_, ReplicasOn(*node));
    nodes_.push_back(node);
  }
  for (const char* name : {"cpu", "memory", "pods"}) {
    Resource(name);
  }
  for (NodeId node = 0; node < size(); ++node) {
    for (const auto& [name, amount] : nodes_[node]->allocatable) {
      Offer(name, node, amount);
    }
    if (const auto limits = mirror.Find<kube::VolumeLimits>(nodes_[node]->name)) {
      for (const auto& [driver, count] : limits->by_driver) {
        Offer(std::string(kAttachments) + driver, node, count);
      }
    }
  }
}

void Site::Offer(const std::string& resource, NodeId node, std::int64_t amount) {
  Supply& supply = supplies_[Resource(resource)];
  supply.by_node.resize(size(), supply.otherwise);
  supply.by_node[node] = amount;
}

std::optional<NodeId> Site::Find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<NodeId> Site::Matching(const std::vector<kube::NodeSelector>& all) const {
  std::vector<NodeId> nodes;
  if (const auto naming = std::ranges::find_if(all, &kube::NodeSelector::NamesNodes); naming != all.end()) {
    std::set<NodeId> named;
    const auto add = [&](const auto& index, const std::string& name) {
      for (auto [next, end] = index.equal_range(name); next != end; ++next) {
        named.insert(next->second);
      }
    };
    for (const kube::Selector& term : naming->any) {
      for (const kube::Requirement& rule : term.all) {
        for (const std::string& value : rule.values) {
          add(by_name_, value);
          add(by_hostname_, value);
        }
      }
    }
    nodes.assign(named.begin(), named.end());
  } else {
    nodes.resize(size());
    std::iota(nodes.begin(), nodes.end(), 0);
  }
  std::erase_if(nodes, [&](NodeId id) {
    const kube::Node& node = *nodes_[id];
    return !std::ranges::all_of(all,
                                [&](const kube::NodeSelector& rule) { return rule.Matches(node.labels, node.name); });
  });
  return nodes;
}

ResourceId Site::Resource(const std::string& name) {
  const auto [entry, is_new] = resource_ids_.try_emplace(name, supplies_.size());
  if (is_new) {
    resource_names_.push_back(name);
    supplies_.push_back({.otherwise = name.starts_with(kAttachments) ? INT32_MAX : 0});
  }
  return entry->second;
}

void Site::RaiseGpus(NodeId node, const GpuCount& gpus) {
  gpus_[node] = {std::max(gpus_[node].cards, gpus.cards), std::max(gpus_[node].uncarded, gpus.uncarded)};
}

LevelId Site::LevelOf(const std::string& key) {
  const auto [entry, is_new] = level_ids_.try_emplace(key, levels_.size() + 1);
  if (is_new) {
    Level& level = levels_.emplace_back(key, std::vector<std::uint32_t>(size(), kNoDomain));
    std::unordered_map<std::string_view, std::uint32_t> ids;
    for (NodeId node = 0; node < size(); ++node) {
      if (const std::string* value = kube::Find(nodes_[node]->labels, key)) {
        level.domain_of[node] = ids.try_emplace(*value, ids.size()).first->second;
        level.domains.resize(ids.size());
        level.domains[level.domain_of[node]].push_back(node);
      }
    }
    if (level.domains.empty() && std::exchange(empty_level_, empty_level_ == 0 ? entry->second : empty_level_) != 0) {
      levels_.pop_back();
      entry->second = empty_level_;
    }
  }
  return entry->second;
}

std::vector<placement::MachineSpec> Site::Specs(const std::string& topology_key) {
  LevelId racks = LevelOf(topology_key);
  for (const char* key : {"topology.kubernetes.io/rack", "nvidia.com/gpu.clique", "cloud.google.com/gce-topology-block",
                          "topology.k8s.aws/network-node-layer-3", "topology.kubernetes.io/zone"}) {
    racks = topology_key.empty() && level(racks).domains.empty() ? LevelOf(key) : racks;
  }
  const auto unlabelled = static_cast<std::uint32_t>(level(racks).domains.size());
  std::map<std::string, std::uint32_t> kinds;
  std::vector<placement::MachineSpec> specs;
  specs.reserve(size());
  for (NodeId node = 0; node < size(); ++node) {
    std::string kind = KindOf(*nodes_[node], gpus_[node]);
    if (kinds.size() >= kMostKinds && !kinds.contains(kind)) {
      kind.clear();
    }
    constexpr auto kMib = static_cast<std::int64_t>(limits::kMib);
    specs.push_back({.millicpus = std::min(Allocatable(kCpu, node), placement::kUnbounded),
                     .memory_mib = (Allocatable(kMemory, node) + kMib - 1) / kMib,
                     .gpus = static_cast<int>(std::min<std::int64_t>(gpus_[node].cards, placement::kMostCards)),
                     .kind = kinds.try_emplace(kind, kinds.size()).first->second,
                     .rack = std::min(level(racks).domain_of[node], unlabelled)});
  }
  return specs;
}

}  // namespace unidle::live
