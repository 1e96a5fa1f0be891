#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "ledger/demand.h"

namespace unidle {

// GPU-hours, or GPUs, that waiting jobs account for.
struct Explained {
  HoldCauses held_back;
  double stranded = 0;
  double fragmented = 0;
  double while_blind = 0;  // The part of the sum from moments when the rest of the free GPUs is unexplained.

  [[nodiscard]] double Sum() const { return held_back.Sum() + stranded + fragmented; }
  void Add(const Explained& other, double factor);
};

// What a node has free, and to whom.
struct FreeState {
  Resources free;
  std::uint32_t group = 0;
  std::uint32_t reservation = 0;  // Index into the sweep's reservation names; 0 for none.

  // On a node with several GPU types, what is free of each in 28ths of a card, up to 255. The trial does not draw these
  // down, so they rule out only the jobs that would not fit alone.
  std::array<std::uint8_t, kMostOffers> by_offer{};

  auto operator<=>(const FreeState&) const = default;
};

constexpr std::uint8_t InOfferUnits(GpuUnits gpus) {
  return static_cast<std::uint8_t>(std::clamp<GpuUnits>(gpus / (kGpu / 28), 0, 255));
}

// Says why free GPUs are free, by trying the waiting jobs on them. docs/ledger.md gives the rule.
//
// The result is that of placing jobs, largest first, each on the first node that fits, with nodes ordered by what
// they have free. It is fast because nodes in the same state form one class and jobs with the same request one
// queue, so a step places many jobs on many nodes. The nodes of a class share its result evenly.
class Explainer {
 public:
  Explainer(const Demand& demand, std::vector<Name> reservations);

  // Returns the class, whose Account() grows by what each of its nodes is charged.
  std::uint32_t AddNode(const FreeState& state);
  void RemoveNode(const FreeState& state);
  [[nodiscard]] const Explained& Account(std::uint32_t node_class) const { return accounts_[node_class]; }

  void ChangeWaiting(std::uint32_t request, std::int64_t jobs);
  void ChangeRunning(const QuotaIds& quotas, GpuUnits gpus, std::int64_t jobs);

  // Charges the present state for `hours`, and adds the GPU-hours to `total`.
  void Charge(double hours, bool blind, Explained& total);

  // GPU-hours that jobs were kept from, by the partition that they waited in.
  [[nodiscard]] const std::map<Name, double>& kept_out() const { return kept_out_; }

 private:
  struct Class {
    FreeState state;
    std::int64_t nodes = 0;
    std::uint32_t account = 0;
    double per_node = 0;  // 1 / nodes.
  };
  // Nodes of one class that the trial has left in the same state.
  struct Piece {
    Resources free;
    std::int64_t nodes = 0;
    std::uint32_t of_class = 0;
    std::uint32_t next = 0;
  };
  struct Queue {
    std::uint32_t request = 0;
    std::int64_t jobs = 0;
    std::int64_t left = 0;       // In this trial.
    bool runs_anywhere = false;  // On any one node that has the room and is not reserved.
  };
  enum class Rule : std::uint8_t { kAsPermitted, kAnyPartition, kOverQuota, kGpusOnly };

  bool ChargeIfRoomy();
  void TryWithinQuota(Queue& queue, Rule rule);
  std::int64_t Place(Queue& queue, std::int64_t jobs, Rule rule);
  std::int64_t PlaceSingles(std::uint32_t request, std::int64_t jobs, Rule rule);
  bool PlaceGang(std::uint32_t request, Rule rule, bool commit);
  // The first piece with the GPUs and CPUs for `need`.
  std::uint32_t FirstFor(const Resources& need);
  // Where a request is permitted on few of many groups, as with a partition for each lab, this lists their classes.
  void Narrow(std::uint32_t request, Rule rule);
  // The first piece from this one on that Narrow has not ruled out.
  [[nodiscard]] std::uint32_t Onward(std::uint32_t piece) const;
  [[nodiscard]] bool Admits(const Class& node_class, std::uint32_t request, Rule rule) const;
  [[nodiscard]] bool Fits(const Piece& piece, const Resources& need, std::uint32_t request, Rule rule) const;
  // Takes `need` from the first `nodes` of a piece. Returns the piece that holds the others, if any are left.
  std::uint32_t Take(std::uint32_t piece, std::int64_t nodes, const Resources& need, std::uint32_t request, Rule rule);
  void Book(const Class& node_class, double gpus, std::uint32_t request, Rule rule);
  void ChargeFragmented();

  const Demand& demand_;
  std::vector<Name> reservations_;
  std::vector<Class> classes_;  // Sorted by state.
  std::vector<Explained> accounts_;
  std::vector<std::uint32_t> spare_accounts_;
  std::vector<Queue> queues_;  // Sorted by request.
  std::vector<QuotaCounter> quotas_;
  std::int64_t reserved_nodes_ = 0;
  std::map<Name, double> kept_out_;

  // The trial under way.
  std::vector<Piece> pieces_;
  std::vector<std::tuple<QuotaIds, GpuUnits, std::int64_t>> quota_drawn_;
  std::vector<const Class*> roomy_;
  std::vector<double> group_free_;
  std::vector<double> group_left_;
  std::vector<std::uint32_t> first_of_group_;  // Chains of classes. Empty until Narrow needs them.
  std::vector<std::uint32_t> next_of_group_;
  std::vector<std::uint32_t> narrowed_;  // In order, and then the end. Empty for all classes.
  Resources first_need_;                 // What FirstFor was last asked, and its answer.
  std::uint32_t first_ = 0;
  double hours_ = 0;
  bool blind_ = false;
  Explained* total_ = nullptr;
};

}  // namespace unidle
