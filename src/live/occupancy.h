#pragma once

#include "live/catalog.h"
#include "live/shelf.h"

namespace unidle::live {

// What a pod with no GPU must leave for each free one: amounts that were given or learnt, or else half of a node's
// share.
struct Reserve {
  std::optional<double> millicpus;
  std::optional<double> bytes;
  bool millicpus_learnt = true;  // What is learnt is held below the node's even share.
  bool bytes_learnt = true;
};

// Which pods are on which nodes, and the exact verdict on one more.
class Occupancy final : public placement::Conditions {
 public:
  Occupancy(const Site& site, Stock& stock, Catalog& catalog)
      : site_(site),
        stock_(stock),
        catalog_(catalog),
        shelf_(site, stock),
        residents_(site.size()),
        gpu_milli_(site.size()) {}

  // The first thing that stands in the way.
  Objection Judge(NodeId node, TermsId terms);
  // Whether its affinity keeps it to nodes that exist already, or to none.
  bool IsTiedToPods(TermsId terms);
  [[nodiscard]] std::int64_t GpuMilliOn(NodeId node) const { return gpu_milli_[node]; }

  void SetReserve(const Reserve& reserve) { reserve_ = reserve; }
  // Devices that a claim holds, whether or not a pod is using them.
  void ChangePicks(PicksId picks, int sign) { shelf_.Change(stock_.picks(picks), sign); }

  bool Allow(NodeId node, const placement::Need& need) override { return !Judge(node, need.terms); }
  bool MightAllow(NodeId node, const placement::Need& need) override;
  // Leaves the reserve aside, which is a matter of choice.
  bool Allow(const placement::Seat& seat) override;
  void Complete(placement::Seat& seat) override;
  void Take(const placement::Seat& seat) override { Change(seat, 1); }
  void Give(const placement::Seat& seat) override { Change(seat, -1); }
  bool HasLikes(const placement::Need& need) override;
  double Dislike(NodeId node, const placement::Need& need) override;
  const placement::Domains& DomainsOf(LevelId level) override { return site_.level(level).domains; }

 private:
  struct Counts {
    std::unordered_map<std::uint32_t, int> by_domain;  // None is 0.
    std::map<int, std::size_t> domains_by_count;
  };

  const Catalog::Entry& Ready(TermsId terms);
  void CatchUp();
  void Count(TallyId tally, NodeId node, int change);
  [[nodiscard]] std::optional<int> CountAt(TallyId tally,
                                           NodeId node) const;  // Nothing where the node lacks the label.
  [[nodiscard]] std::int64_t Free(ResourceId resource, NodeId node) const;
  void Change(const placement::Seat& seat, int sign);

  [[nodiscard]] Objection JudgeRoom(NodeId node, const Catalog::Entry& entry) const;
  [[nodiscard]] Objection JudgeNeighbours(NodeId node, const Catalog::Entry& entry) const;
  [[nodiscard]] Objection JudgeReserve(NodeId node, const Catalog::Entry& entry) const;

  const Site& site_;
  Stock& stock_;
  Catalog& catalog_;
  Shelf shelf_;
  Reserve reserve_;
  std::vector<std::vector<TermsId>> residents_;
  std::vector<std::int64_t> gpu_milli_;
  std::vector<std::vector<std::int64_t>> used_;  // By resource and node.
  std::vector<Counts> counts_;                   // By tally.
  std::map<std::string, int> sole_claims_;
  std::vector<Pick> picks_;  // Scratch.
};

}  // namespace unidle::live
