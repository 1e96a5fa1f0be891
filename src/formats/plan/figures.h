#pragma once

#include <algorithm>
#include <optional>

#include "base/json.h"

// The numbers in what was recorded of a job. One that cannot be is unknown, or a count of 0.
namespace unidle {

inline std::optional<double> Positive(Json value) {
  return value.Number() > 0 && value.Number() < 1e30 ? value.Number() : std::nullopt;
}
inline int Count(Json value) { return static_cast<int>(std::min(Positive(value).value_or(0), 1e6)); }

}  // namespace unidle
