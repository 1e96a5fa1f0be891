#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "placement/conditions.h"
#include "placement/machine.h"

namespace unidle::placement {

// Every node's free room, and which nodes changed last. A node's index breaks ties between equal choices.
class Fleet {
 public:
  // Nodes that are alike in all but their rack.
  struct Build {
    Machine empty;
    std::size_t count = 0;
    std::size_t open = 0;
  };

  // Kinds and racks are numbered from 0. The conditions, if any, outlive the fleet.
  explicit Fleet(std::vector<MachineSpec> specs, Conditions* conditions = nullptr);

  [[nodiscard]] Conditions* conditions() const { return conditions_; }

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(machines_.size()); }
  const Machine& operator[](std::uint32_t node) const { return machines_[node]; }
  [[nodiscard]] const MachineSpec& spec(std::uint32_t node) const { return specs_[node]; }
  // A closed node keeps what it has and takes no more.
  [[nodiscard]] bool is_open(std::uint32_t node) const { return entries_[node].open; }
  [[nodiscard]] const std::vector<std::vector<std::uint32_t>>& kinds() const { return kinds_; }
  [[nodiscard]] const std::vector<std::vector<std::uint32_t>>& racks() const { return racks_; }
  [[nodiscard]] bool has_closed() const { return open_nodes_ < size(); }
  [[nodiscard]] const std::vector<Build>& builds() const { return builds_; }
  [[nodiscard]] std::uint32_t BuildOf(std::uint32_t node) const { return entries_[node].build; }
  [[nodiscard]] std::uint32_t PositionInKind(std::uint32_t node) const { return entries_[node].position; }

  // `kinds` is sorted.
  ReachId Reach(const std::vector<std::uint32_t>& kinds);
  [[nodiscard]] const std::vector<std::uint32_t>& KindsIn(ReachId reach) const { return reaches_[reach].kinds; }
  [[nodiscard]] bool Reaches(ReachId reach, std::uint32_t kind) const { return reaches_[reach].has[kind] != 0; }

  [[nodiscard]] bool Fits(std::uint32_t node, const Need& need) const {
    return is_open(node) && Reaches(need.reach, machines_[node].kind()) && HasRoom(node, need);
  }
  // Whether or not the node is open and within reach.
  [[nodiscard]] bool HasRoom(std::uint32_t node, const Need& need) const {
    return machines_[node].Fits(need) && (need.terms == 0 || conditions_->Allow(node, need));
  }
  [[nodiscard]] bool IsFree(const Seat& seat) const {
    return machines_[seat.node].IsFree(seat) && (seat.need.terms == 0 || conditions_->Allow(seat));
  }
  // Whether the conditions of a seat that is taken are still met.
  [[nodiscard]] bool Upholds(const Seat& seat) const;
  [[nodiscard]] bool HasLikes(const Need& need) const { return need.terms != 0 && conditions_->HasLikes(need); }
  [[nodiscard]] const Domains& DomainsOf(const Gang& gang) const {
    return gang.level == 0 ? racks_ : conditions_->DomainsOf(gang.level);
  }
  [[nodiscard]] std::int64_t FreeMilliOfDomain(const Gang& gang, std::uint32_t domain) const;
  // These count open nodes only.
  [[nodiscard]] std::int64_t FreeMilliOfKind(std::uint32_t kind) const { return free_by_kind_[kind]; }

  [[nodiscard]] std::int64_t FreeMilli(ReachId reach) const;
  [[nodiscard]] std::int64_t open_milli() const { return open_milli_; }

  void Take(const Seat& seat);
  void Give(const Seat& seat);
  void SetOpen(std::uint32_t node, bool open);
  // Marks a node as changed, for those who rank nodes by something that a Fleet does not hold.
  void Touch(std::uint32_t node);

  [[nodiscard]] std::uint64_t stamp() const { return stamp_; }
  template <typename Visit>
  void ForEachChangedSince(std::uint64_t stamp, Visit visit) const {
    for (std::uint32_t node = newest_; node != kEnd && entries_[node].stamp > stamp; node = entries_[node].older) {
      visit(node);
    }
  }

 private:
  static constexpr std::uint32_t kEnd = UINT32_MAX;

  struct Entry {
    std::uint64_t stamp = 0;
    std::uint32_t older = kEnd;
    std::uint32_t newer = kEnd;
    std::uint32_t position = 0;
    std::uint32_t build = 0;
    bool open = false;
  };
  struct KindSet {
    std::vector<std::uint32_t> kinds;
    std::vector<char> has;
  };

  void AddFree(std::uint32_t node, std::int64_t milli);

  Conditions* conditions_;
  std::vector<MachineSpec> specs_;
  std::vector<Machine> machines_;
  std::vector<Entry> entries_;
  std::vector<std::vector<std::uint32_t>> kinds_;
  std::vector<std::vector<std::uint32_t>> racks_;
  std::vector<Build> builds_;
  std::vector<KindSet> reaches_;
  std::map<std::vector<std::uint32_t>, ReachId> reach_ids_;
  std::vector<std::int64_t> free_by_kind_;
  std::vector<std::int64_t> free_by_rack_;
  std::int64_t open_milli_ = 0;
  std::int64_t open_nodes_ = 0;
  std::uint64_t stamp_ = 0;
  std::uint32_t newest_ = kEnd;
};

}  // namespace unidle::placement
