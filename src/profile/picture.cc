#include "profile/picture.h"

#include <algorithm>

namespace unidle::profile {
namespace {

constexpr std::size_t kSlices = 600;

// Calls visit(slice, share of the slice) for each slice that `time` touches.
template <typename Visit>
void ForEachSlice(const StepPicture& picture, Interval time, Visit visit) {
  time = time.Within(picture.time);
  const double from = Share(time.from - picture.time.from, picture.time.length()) * kSlices;
  const double to = Share(time.to - picture.time.from, picture.time.length()) * kSlices;
  for (auto slice = static_cast<std::size_t>(from); slice < kSlices && static_cast<double>(slice) < to; ++slice) {
    const auto start = static_cast<double>(slice);
    visit(slice, static_cast<float>(std::min(to, start + 1) - std::max(from, start)));
  }
}

}  // namespace

StepPicture FramePicture(const Timeline& timeline, const Steps& steps, Interval span) {
  StepPicture picture{.time = span, .slices = std::vector<StepPicture::Slice>(kSlices)};
  if (!steps.steps.empty()) {
    std::vector<Step> by_length = steps.steps;
    std::ranges::stable_sort(by_length, {}, [](const Step& step) { return step.time.length(); });
    picture.step = by_length[by_length.size() / 2].number;
    picture.time = by_length[by_length.size() / 2].time.Within(span);
  }
  if (timeline.threads.empty()) {
    return picture;
  }
  // The outermost annotations that are wide enough to see, and narrower than the step.
  for (const HostSpan& phase : timeline.threads[steps.thread].annotations) {
    const Interval shown = phase.time.Within(picture.time);
    const double share = Share(shown.length(), picture.time.length());
    if (share >= 0.005 && share < 0.98 && !timeline.names[phase.name].starts_with("ProfilerStep") &&
        (picture.phases.empty() || shown.from >= picture.phases.back().time.to)) {
      picture.phases.push_back({shown, timeline.names[phase.name]});
    }
  }
  return picture;
}

void Paint(const Intervals& times, float StepPicture::Slice::* lane, StepPicture& picture) {
  for (const Interval part : times.Touching(picture.time)) {
    ForEachSlice(picture, part, [&](std::size_t slice, float share) { picture.slices[slice].*lane += share; });
  }
}

void IdlePainter::Spread(Interval time, Cause cause) {
  ForEachSlice(picture_, time, [&](std::size_t slice, float share) { causes_[slice][cause] += share; });
}

void IdlePainter::Finish() {
  for (std::size_t i = 0; i < causes_.size(); ++i) {
    StepPicture::Slice& slice = picture_.slices[i];
    for (const Cause cause : kAllCauses) {
      slice.idle += causes_[i][cause];
      slice.cause = causes_[i][cause] > causes_[i][slice.cause] ? cause : slice.cause;
    }
  }
}

}  // namespace unidle::profile
