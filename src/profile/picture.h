#pragma once

#include <vector>

#include "profile/rank.h"
#include "profile/steps.h"

namespace unidle::profile {

// Chooses the step of median length, or else the whole span, and labels its phases.
StepPicture FramePicture(const Timeline& timeline, const Steps& steps, Interval span);
void Paint(const Intervals& times, float StepPicture::Slice::* lane, StepPicture& picture);

class IdlePainter {
 public:
  explicit IdlePainter(StepPicture& picture) : picture_(picture), causes_(picture.slices.size()) {}

  void Idle(Interval time, Cause cause) {
    if (!time.Within(picture_.time).empty()) {
      Spread(time, cause);
    }
  }
  void Finish();

 private:
  void Spread(Interval time, Cause cause);

  StepPicture& picture_;
  std::vector<ByCause<float>> causes_;
};

}  // namespace unidle::profile
