#pragma once

#include "base/time.h"

namespace unidle::replay {

// A run spends its first `lead` getting going, and then `cost` after every `interval` of work.
struct Rhythm {
  Duration lead{};
  Duration interval{};  // 0 for no checkpoints.
  Duration cost{};

  [[nodiscard]] Duration EffortFor(Duration work) const;
  [[nodiscard]] Duration WorkDone(Duration effort) const;
  [[nodiscard]] Duration WorkSaved(Duration effort) const;
};

}  // namespace unidle::replay
