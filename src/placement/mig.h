#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "model/gpu.h"

// MIG's geometry. A card has eight memory slots (an A30 has four), and each profile may begin only at some of them.
namespace unidle::placement {

enum class MigShape : std::uint8_t { kNone, k1g, k1gDouble, k2g, k3g, k4g, k7g, k1gOfFour, k2gOfFour, k4gOfFour };

struct MigRule {
  int card_slices = 0;  // Of the cards that have this profile: 7 or 4.
  int slices = 0;
  int slots = 0;
  std::span<const std::uint8_t> places;  // The sets of slots that an instance may take.

  [[nodiscard]] int milli() const { return 1000 * slices / card_slices; }
  [[nodiscard]] GpuUnits share() const { return kGpu * slices / card_slices; }
};

constexpr int SlotsOfCard(int card_slices) { return card_slices == 4 ? 4 : 8; }

const MigRule& RuleOf(MigShape shape);
// kNone for a size that no card has, such as 5g.
MigShape ShapeOf(const MigProfile& profile);
// The profiles of a card, smallest first.
std::span<const MigShape> ShapesOfCard(int card_slices);
// 7 or 4 for a model that can be cut, else 0.
int MigSlicesOf(std::string_view model);

// The place that leaves most room for other instances beside those on `taken`; 0 if there is none.
std::uint8_t BestPlace(MigShape shape, std::uint8_t taken);

}  // namespace unidle::placement
