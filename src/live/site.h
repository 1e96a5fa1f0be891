#pragma once

#include <deque>
#include <unordered_map>

#include "live/gpus.h"
#include "live/mirror.h"
#include "placement/conditions.h"
#include "placement/machine.h"

namespace unidle::live {

using NodeId = std::uint32_t;
using ResourceId = std::uint32_t;
using LevelId = std::uint32_t;

// The nodes at one moment, numbered in order of name, with their resources and the domains that their labels make.
class Site {
 public:
  static constexpr std::uint32_t kNoDomain = UINT32_MAX;
  static constexpr ResourceId kCpu = 0;
  static constexpr ResourceId kMemory = 1;
  static constexpr ResourceId kPods = 2;
  // Before a CSI driver's name, it makes that of a resource: the volumes that a node can attach.
  static constexpr std::string_view kAttachments = "volumes of ";

  struct Level {
    std::string key;
    std::vector<std::uint32_t> domain_of;  // By node.
    placement::Domains domains;
  };

  explicit Site(const Mirror& mirror);

  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const kube::Node& operator[](NodeId node) const { return *nodes_[node]; }
  [[nodiscard]] std::optional<NodeId> Find(const std::string& name) const;
  [[nodiscard]] std::vector<NodeId> Matching(const std::vector<kube::NodeSelector>& all) const;

  ResourceId Resource(const std::string& name);
  [[nodiscard]] const std::string& NameOf(ResourceId resource) const { return resource_names_[resource]; }
  [[nodiscard]] std::int64_t Allocatable(ResourceId resource, NodeId node) const {
    const Supply& supply = supplies_[resource];
    return supply.by_node.empty() ? supply.otherwise : supply.by_node[node];
  }
  [[nodiscard]] bool IsOffered(ResourceId resource) const { return !supplies_[resource].by_node.empty(); }
  [[nodiscard]] const GpuCount& GpusOf(NodeId node) const { return gpus_[node]; }
  // For a node whose GPUs a DRA driver offers, beside or in place of a device plugin.
  void RaiseGpus(NodeId node, const GpuCount& gpus);
  [[nodiscard]] int most_replicas() const { return most_replicas_; }

  // Never 0.
  LevelId LevelOf(const std::string& key);
  [[nodiscard]] const Level& level(LevelId level) const { return levels_[level - 1]; }

  // What the core is told. Amounts err towards more room, since Occupancy has the last word.
  std::vector<placement::MachineSpec> Specs(const std::string& topology_key);

 private:
  struct Supply {
    std::vector<std::int64_t> by_node;  // Empty where no node names it.
    std::int64_t otherwise = 0;
  };

  void Offer(const std::string& resource, NodeId node, std::int64_t amount);

  std::vector<std::shared_ptr<const kube::Node>> nodes_;
  std::unordered_map<std::string_view, NodeId> by_name_;
  std::unordered_multimap<std::string_view, NodeId> by_hostname_;
  std::map<std::string, ResourceId> resource_ids_;
  std::vector<std::string> resource_names_;
  std::vector<Supply> supplies_;
  std::vector<GpuCount> gpus_;
  int most_replicas_ = 1;
  std::map<std::string, LevelId> level_ids_;
  std::deque<Level> levels_;
  LevelId empty_level_ = 0;  // Of all the keys that no node has.
};

}  // namespace unidle::live
