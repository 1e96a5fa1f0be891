#include "placement/mig.h"

#include <array>

#include "base/text.h"

namespace unidle::placement {
namespace {

// From NVIDIA's MIG user guide, as `nvidia-smi mig -lgipp` lists them.
constexpr std::array<std::uint8_t, 7> kSingles = {0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40};
constexpr std::array<std::uint8_t, 4> kPairs = {0x03, 0x0C, 0x30, 0xC0};
constexpr std::array<std::uint8_t, 2> kHalves = {0x0F, 0xF0};
constexpr std::array<std::uint8_t, 1> kAll = {0xFF};

constexpr auto kRules = std::to_array<MigRule>({
    {},
    {7, 1, 1, kSingles},
    {7, 1, 2, kPairs},
    {7, 2, 2, std::span(kPairs).first(3)},
    {7, 3, 4, kHalves},
    {7, 4, 4, std::span(kHalves).first(1)},
    {7, 7, 8, kAll},
    {4, 1, 1, std::span(kSingles).first(4)},
    {4, 2, 2, std::span(kPairs).first(2)},
    {4, 4, 4, std::span(kHalves).first(1)},
});
constexpr std::array kShapesOfSeven = {MigShape::k1g, MigShape::k1gDouble, MigShape::k2g,
                                       MigShape::k3g, MigShape::k4g,       MigShape::k7g};
constexpr std::array kShapesOfFour = {MigShape::k1gOfFour, MigShape::k2gOfFour, MigShape::k4gOfFour};

// The compute slices of every instance that could still be made.
int Openings(int card_slices, std::uint8_t taken) {
  int sum = 0;
  for (const MigShape shape : ShapesOfCard(card_slices)) {
    for (const std::uint8_t place : RuleOf(shape).places) {
      sum += (place & taken) == 0 ? RuleOf(shape).slices : 0;
    }
  }
  return sum;
}

}  // namespace

const MigRule& RuleOf(MigShape shape) { return kRules[static_cast<std::size_t>(shape)]; }

std::span<const MigShape> ShapesOfCard(int card_slices) {
  if (card_slices == 7) {
    return kShapesOfSeven;
  }
  return card_slices == 4 ? kShapesOfFour : std::span<const MigShape>();
}

MigShape ShapeOf(const MigProfile& profile) {
  if (profile.double_memory && profile.card_slices == 7) {
    return MigShape::k1gDouble;
  }
  for (const MigShape shape : ShapesOfCard(profile.card_slices)) {
    if (RuleOf(shape).slices == profile.slices) {
      return shape;
    }
  }
  return MigShape::kNone;
}

int MigSlicesOf(std::string_view model) {
  const GpuSpec* spec = FindGpuSpec(model);
  if (spec == nullptr) {
    return 0;
  }
  if (spec->family == "a30") {
    return 4;
  }
  return IsOneOf(spec->family, {"a100", "a800", "h100", "h800", "h200", "gh200", "b200", "b300", "gb200"}) ? 7 : 0;
}

std::uint8_t BestPlace(MigShape shape, std::uint8_t taken) {
  const MigRule& rule = RuleOf(shape);
  std::uint8_t best = 0;
  int most = -1;
  for (const std::uint8_t place : rule.places) {
    const int openings = (place & taken) == 0 ? Openings(rule.card_slices, taken | place) : -1;
    if (openings > most) {
      most = openings;
      best = place;
    }
  }
  return best;
}

}  // namespace unidle::placement
