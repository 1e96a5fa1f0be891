#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "placement/need.h"

namespace unidle::placement {

// For CPUs or memory that the input does not give. Large enough for any job, small enough to add up.
constexpr std::int64_t kUnbounded = std::int64_t{1} << 44U;
constexpr int kMostCards = 4096;

struct MachineSpec {
  std::int64_t millicpus = kUnbounded;
  std::int64_t memory_mib = kUnbounded;
  int gpus = 0;
  std::uint32_t kind = 0;  // Nodes of one kind admit the same needs: they agree in model, partitions and labels.
  std::uint32_t rack = 0;
  int mig_slices = 0;  // 7 or 4 where an empty card can be cut into MIG instances.
  int mig_only = 0;    // If this many cards are already in MIG mode, they take nothing else, and no other is cut.
  // A need without a GPU must leave this much for each free card.
  std::int64_t millicpus_kept_per_gpu = 0;

  auto operator<=>(const MachineSpec&) const = default;
};

struct Card {
  std::int16_t free = kWhole;
  std::uint8_t slots = 0;  // Taken by MIG instances.
  bool mig_only = false;

  [[nodiscard]] bool untouched() const { return free == kWhole && !mig_only; }
  bool operator==(const Card&) const = default;
};

// What is free on one node.
class Machine {
 public:
  static constexpr int kAnyCard = -1;

  Machine() = default;
  explicit Machine(const MachineSpec& spec);

  [[nodiscard]] std::int64_t millicpus() const { return millicpus_; }
  [[nodiscard]] std::int64_t memory_mib() const { return memory_mib_; }
  [[nodiscard]] const std::vector<Card>& cards() const { return cards_; }
  [[nodiscard]] int untouched() const { return untouched_; }
  [[nodiscard]] int free_milli() const { return free_milli_; }
  [[nodiscard]] bool is_empty() const { return residents_ == 0; }
  [[nodiscard]] int mig_slices() const { return mig_slices_; }
  [[nodiscard]] std::uint32_t kind() const { return kind_; }
  // How many needs here ask for GPUs in the same way as this one (a share, or that many cards), and how many do not.
  [[nodiscard]] std::pair<int, int> LikeAndUnlike(const Need& need) const;

  [[nodiscard]] bool Accepts(const Card& card, const Need& need) const {
    if (need.mig == MigShape::kNone) {
      return card.free >= need.milli && card.slots == 0 && !card.mig_only;
    }
    return AcceptsInstance(card, need.mig);
  }
  [[nodiscard]] bool HasGpusFor(const Need& need) const;
  [[nodiscard]] bool HasCpusFor(const Need& need) const {
    return millicpus_ - (need.gpus == 0 ? millicpus_kept_per_gpu_ * untouched_ : 0) >= need.millicpus ||
           need.millicpus == 0;
  }
  // The need's reach is the caller's to check.
  [[nodiscard]] bool Fits(const Need& need) const {
    return (memory_mib_ >= need.memory_mib || need.memory_mib == 0) && HasCpusFor(need) && HasGpusFor(need) &&
           IsOpenTo(need);
  }

  // Fills in the cards of a seat whose need fits: `card` if one is named, and otherwise the fullest that will do.
  void ChooseCards(Seat& seat, int card = kAnyCard) const;
  [[nodiscard]] bool IsFree(const Seat& seat) const;
  void Take(const Seat& seat) { Change(seat, -1); }
  void Give(const Seat& seat) { Change(seat, 1); }

 private:
  [[nodiscard]] bool IsOpenTo(const Need& need) const { return need.sole ? is_empty() : sole_residents_ == 0; }
  [[nodiscard]] bool AcceptsInstance(const Card& card, MigShape shape) const;
  void Change(const Seat& seat, int sign);

  std::int64_t millicpus_ = 0;
  std::int64_t memory_mib_ = 0;
  std::int64_t millicpus_kept_per_gpu_ = 0;
  std::vector<Card> cards_;
  int untouched_ = 0;
  int free_milli_ = 0;
  int residents_ = 0;
  int sole_residents_ = 0;
  int mig_slices_ = 0;
  bool cuts_any_card_ = true;
  std::uint32_t kind_ = 0;
  std::array<std::int32_t, 10> residents_by_size_{};  // Shares, 1 to 8 cards, and more.
};

}  // namespace unidle::placement
