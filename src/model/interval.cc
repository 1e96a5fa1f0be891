#include "model/interval.h"

namespace unidle {

Intervals Intervals::Of(std::vector<Interval> unordered) {
  std::ranges::sort(unordered);
  Intervals set;
  for (const Interval part : unordered) {
    set.Append(part);
  }
  return set;
}

std::span<const Interval> Intervals::Touching(Interval window) const {
  const auto first = std::ranges::upper_bound(parts_, window.from, {}, &Interval::to);
  return {first, std::ranges::lower_bound(first, parts_.end(), window.to, {}, &Interval::from)};
}

Nanos Intervals::Length() const { return LengthWithin({INT64_MIN, INT64_MAX}); }

Nanos Intervals::LengthWithin(Interval window) const {
  Nanos length = 0;
  for (const Interval part : Touching(window)) {
    length += part.Within(window).length();
  }
  return length;
}

Intervals Intervals::Without(const Intervals& other) const {
  Intervals rest;
  for (Interval part : parts_) {
    for (const Interval hole : other.Touching(part)) {
      if (hole.from > part.from) {
        rest.parts_.push_back({part.from, hole.from});
      }
      part.from = hole.to;
    }
    if (!part.empty()) {
      rest.parts_.push_back(part);
    }
  }
  return rest;
}

Intervals Intervals::With(const Intervals& other) const {
  Intervals both;
  both.Reserve(parts_.size() + other.parts_.size());
  auto next = other.parts_.begin();
  for (const Interval part : parts_) {
    for (; next != other.parts_.end() && next->from < part.from; ++next) {
      both.Append(*next);
    }
    both.Append(part);
  }
  std::for_each(next, other.parts_.end(), [&](Interval part) { both.Append(part); });
  return both;
}

}  // namespace unidle
