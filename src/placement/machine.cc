#include "placement/machine.h"

#include <algorithm>
#include <numeric>

namespace unidle::placement {
namespace {

std::size_t SizeClass(const Need& need) {
  return need.shares_card() ? 0 : static_cast<std::size_t>(std::min(need.gpus, 9));
}

}  // namespace

Machine::Machine(const MachineSpec& spec)
    : millicpus_(spec.millicpus),
      memory_mib_(spec.memory_mib),
      millicpus_kept_per_gpu_(spec.millicpus_kept_per_gpu),
      cards_(static_cast<std::size_t>(spec.gpus)),
      untouched_(spec.gpus - spec.mig_only),
      free_milli_(spec.gpus * kWhole),
      mig_slices_(spec.mig_slices),
      cuts_any_card_(spec.mig_only == 0),
      kind_(spec.kind) {
  for (Card& card : std::span(cards_).last(static_cast<std::size_t>(spec.mig_only))) {
    card.mig_only = true;
  }
}

std::pair<int, int> Machine::LikeAndUnlike(const Need& need) const {
  const int like = residents_by_size_[SizeClass(need)];
  return {like, std::accumulate(residents_by_size_.begin(), residents_by_size_.end(), -like)};
}

bool Machine::AcceptsInstance(const Card& card, MigShape shape) const {
  const MigRule& rule = RuleOf(shape);
  return rule.card_slices == mig_slices_ && (card.mig_only || cuts_any_card_) &&
         (card.slots != 0 || card.free == kWhole) &&
         std::ranges::any_of(rule.places, [&](std::uint8_t place) { return (place & card.slots) == 0; });
}

bool Machine::HasGpusFor(const Need& need) const {
  if (need.mig == MigShape::kNone && (untouched_ >= need.gpus || need.milli == kWhole)) {
    return untouched_ >= need.gpus;
  }
  return std::ranges::count_if(cards_, [&](const Card& card) { return Accepts(card, need); }) >= need.gpus;
}

void Machine::ChooseCards(Seat& seat, int card) const {
  const Need& need = seat.need;
  const auto count = static_cast<std::size_t>(need.gpus);
  seat.cards.clear();
  if (card != kAnyCard) {
    seat.cards.push_back(static_cast<std::uint16_t>(card));
  } else {
    const std::size_t enough = need.shares_card() ? cards_.size() : count;
    seat.cards.reserve(enough);
    for (std::size_t i = 0; i < cards_.size() && seat.cards.size() < enough; ++i) {
      if (Accepts(cards_[i], need)) {
        seat.cards.push_back(static_cast<std::uint16_t>(i));
      }
    }
  }
  if (seat.cards.size() > count) {
    std::ranges::sort(seat.cards, {}, [&](std::uint16_t i) { return std::pair(cards_[i].free, i); });
    seat.cards.resize(count);
  }
  seat.slots = need.mig == MigShape::kNone ? 0 : BestPlace(need.mig, cards_[seat.cards[0]].slots);
}

bool Machine::IsFree(const Seat& seat) const {
  return memory_mib_ >= seat.need.memory_mib && HasCpusFor(seat.need) && IsOpenTo(seat.need) &&
         std::ranges::all_of(seat.cards, [&](std::uint16_t i) {
           return Accepts(cards_[i], seat.need) && (cards_[i].slots & seat.slots) == 0;
         });
}

void Machine::Change(const Seat& seat, int sign) {
  const Need& need = seat.need;
  residents_ -= sign;
  sole_residents_ -= need.sole ? sign : 0;
  millicpus_ += sign * need.millicpus;
  memory_mib_ += sign * need.memory_mib;
  for (const std::uint16_t i : seat.cards) {
    Card& card = cards_[i];
    untouched_ -= static_cast<int>(card.untouched());
    card.free = static_cast<std::int16_t>(card.free + sign * need.milli);
    card.slots ^= seat.slots;
    untouched_ += static_cast<int>(card.untouched());
    free_milli_ += sign * need.milli;
  }
  if (need.gpus > 0) {
    residents_by_size_[SizeClass(need)] -= sign;
  }
}

}  // namespace unidle::placement
