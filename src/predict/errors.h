#pragma once

#include "predict/footprint.h"

// How far off predictions have been.
namespace unidle::predict {

// Factors on a prediction, between which four in five measured runs fell. docs/performance.md has the measurements.
struct Spread {
  double low = 1;
  double high = 1;
};

constexpr Spread kMemoryError{0.91, 1.16};
constexpr Spread kStepError{0.86, 1.17};
// Nearly all such runs come from one cluster, whose network often stalled. The high end is about their median.
constexpr Spread kOverheadBoundStepError{0.86, 3};
constexpr Spread kRecordedStepError{0.72, 1.68};
constexpr Spread kPerTokenError{0.74, 1.2};
constexpr Spread kFirstTokenError{0.47, 6.5};

// Near a card's limit, where the allocator gives back what it can, nine in ten measured peaks were below this.
constexpr double kMargin = 1.1;

// Whether it would still fit with that many more live bytes.
inline bool HasMargin(const Footprint& memory) {
  return memory.fits && memory.peaks.allocated * kMargin + memory.context <= memory.capacity;
}

}  // namespace unidle::predict
