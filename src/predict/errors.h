#pragma once

#include "predict/footprint.h"

// How far off predictions have been.
namespace unidle::predict {

// Factors on a prediction, between which four in five measured runs fell. docs/prediction.md has the measurements.
struct Spread {
  double low = 1;
  double high = 1;
};

constexpr Spread kMemoryError{0.9, 1.1};
constexpr Spread kRecordedMemoryError{0.9, 1.1};
constexpr Spread kStepError{0.9, 1.2};
constexpr Spread kNetworkBoundStepError{0.9, 2};
constexpr Spread kRecordedStepError{0.7, 1.5};
constexpr Spread kPerTokenError{0.8, 1.3};
constexpr Spread kFirstTokenError{0.6, 2};

// Whether it would still fit with as many more live bytes as the error allows.
inline bool HasMargin(const Footprint& memory, Spread error) {
  return memory.fits && memory.peaks.allocated * error.high + memory.context <= memory.capacity;
}

}  // namespace unidle::predict
