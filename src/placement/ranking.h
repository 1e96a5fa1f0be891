#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "placement/fleet.h"

namespace unidle::placement {

constexpr double kUnfit = std::numeric_limits<double>::infinity();

struct Ranked {
  double cost = kUnfit;
  std::uint32_t node = 0;

  bool operator<(const Ranked& other) const { return cost == other.cost ? node < other.node : cost < other.cost; }
  bool operator==(const Ranked&) const = default;
};

// Keeps a fleet's nodes in order of a cost, and works out that cost again only for nodes that changed.
class Ranking {
 public:
  template <typename Cost>
  void Refresh(const Fleet& fleet, Cost cost) {
    const auto ranked = [&](std::uint32_t node) { return Ranked{fleet.is_open(node) ? cost(node) : kUnfit, node}; };
    if (trees_.empty()) {
      for (const std::vector<std::uint32_t>& nodes : fleet.kinds()) {
        std::vector<Ranked>& tree = trees_.emplace_back(2 * std::max<std::size_t>(nodes.size(), 1));
        std::ranges::transform(nodes, tree.begin() + std::ssize(tree) / 2, ranked);
        for (std::size_t at = tree.size() / 2 - 1; at > 0; --at) {
          tree[at] = std::min(tree[2 * at], tree[2 * at + 1]);
        }
      }
    } else {
      fleet.ForEachChangedSince(
          stamp_, [&](std::uint32_t node) { Set(fleet[node].kind(), fleet.PositionInKind(node), ranked(node)); });
    }
    stamp_ = fleet.stamp();
  }

  // Visits the nodes of these kinds that are not kUnfit, cheapest first, until `visit` returns false.
  template <typename Visit>
  void Ascend(std::span<const std::uint32_t> kinds, Visit visit) const {
    branches_.clear();
    for (const std::uint32_t kind : kinds) {
      Push(kind, 1);
    }
    while (!branches_.empty() && visit(branches_.front().best)) {
      Descend();
    }
  }

 private:
  struct Branch {
    Ranked best;
    std::uint32_t kind = 0;
    std::uint32_t at = 0;
  };

  void Set(std::uint32_t kind, std::uint32_t position, Ranked value);
  void Push(std::uint32_t kind, std::uint32_t at) const;
  // Replaces the cheapest branch by all that it holds beside its best node.
  void Descend() const;

  std::vector<std::vector<Ranked>> trees_;  // A tournament for each kind: entry i is the better of 2i and 2i + 1.
  mutable std::vector<Branch> branches_;    // Ascend's heap, kept for its memory.
  std::uint64_t stamp_ = 0;
};

// To a power of two.
std::int64_t RoundDown(std::int64_t amount);
// A need that fits wherever this one does, and that many others share. Rankings are kept for these.
Need Coarse(const Need& need);

// Chooses the need by which to rank. A coarse ranking leads past every node that has the GPUs and lacks the CPUs or
// memory, and a cluster may be full of those. A need gets a ranking of its own once that would have paid for itself.
class RankingKeys {
 public:
  [[nodiscard]] Need For(const Need& need) const;
  // Call after a walk that went past so many nodes without room.
  void NoteDetour(const Fleet& fleet, const Need& need, std::size_t nodes);

 private:
  struct Account {
    std::size_t saved = 0;  // In refreshes of one node.
    std::uint64_t stamp = 0;
  };

  std::map<Need, Account> accounts_;
  std::set<Need> own_;
};

}  // namespace unidle::placement
