#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "base/random.h"
#include "placement/rater.h"

namespace unidle::placement {

enum class Search : std::uint8_t {
  kEveryNode,  // Every node is rated.
  kShortlist,  // Its choice among the few tightest nodes of each kind. Needs no table for each shape of pod.
};

// A further test of a node that the need fits.
using Admit = std::function<bool(std::uint32_t node, const Need& need)>;

// Chooses nodes and cards, for one fleet. It finds room for a single need whenever there is any.
class Placer {
 public:
  Placer(Policy policy, Search search, std::uint64_t seed = 1) : rater_(policy), search_(search), random_(seed) {}

  Rater& rater() { return rater_; }

  // Takes a seat for each member and appends it to `seats`, or changes nothing. Where it can, it keeps the gang within
  // one node (unless it must be apart), and failing that within one rack or domain.
  bool Place(Fleet& fleet, const Gang& gang, const Admit& admit, std::vector<Seat>& seats);
  // A seat on a node that the need fits, with the cards that the policy prefers.
  Seat SeatOn(const Fleet& fleet, std::uint32_t node, const Need& need);

 private:
  struct Order {
    Ranking ranking;
    std::uint64_t edition = 0;  // The rater's, when every node was last rated.
    std::size_t uses = 0;       // Since then.
  };
  using Nodes = std::span<const std::uint32_t>;

  // `among` is empty for the whole fleet.
  bool PlaceAmong(Fleet& fleet, const Gang& gang, Nodes among, const Admit& admit, std::vector<Seat>& seats);
  bool PlaceOnOneNode(Fleet& fleet, const Gang& gang, const Admit& admit, std::vector<Seat>& seats);
  // Leaves in `best_` at least `count` nodes if there are so many, best first.
  void Choose(const Fleet& fleet, const Need& need, std::size_t count, Nodes among, const Admit& admit);
  // The same, among those that the need likes best.
  void ChooseLiked(const Fleet& fleet, const Need& need, Nodes among, const Admit& admit);
  void ChooseAtRandom(const Fleet& fleet, const Need& need, std::size_t count, const Admit& admit);
  const Ranking& RankingFor(const Fleet& fleet, const Need& need);
  [[nodiscard]] double CostOf(const Fleet& fleet, std::uint32_t node, const Need& need);

  Rater rater_;
  Search search_;
  Random random_;
  std::map<Need, Order> rankings_;
  RankingKeys keys_;
  std::vector<Ranked> best_;
};

}  // namespace unidle::placement
