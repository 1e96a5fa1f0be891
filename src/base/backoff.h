#pragma once

#include <algorithm>
#include <random>

#include "base/random.h"
#include "base/time.h"

namespace unidle {

// Pauses that about double from `least` to `most`, scattered so that clients that failed together do not stay in step.
class Backoff {
 public:
  Backoff(Duration least, Duration most) : least_(std::min(least, most)), most_(most), ceiling_(least_) {}

  Duration Next() {
    const Duration pause = std::chrono::duration_cast<Duration>(ceiling_ * random_.Between(0.7, 1));
    ceiling_ = std::min(ceiling_ * 2, most_);
    return std::max(pause, least_);
  }
  void Reset() { ceiling_ = least_; }

 private:
  Duration least_;
  Duration most_;
  Duration ceiling_;
  Random random_{std::random_device()()};
};

}  // namespace unidle
