#include "model/timeline.h"

#include <algorithm>

#include "base/input_limits.h"

namespace unidle {
namespace {

template <typename Self, typename Visit>
void ForEachSequence(Self& timeline, bool with_frames, Visit visit) {
  visit(timeline.work);
  for (auto& thread : timeline.threads) {
    visit(thread.calls);
    visit(thread.operators);
    visit(thread.annotations);
    if (with_frames) {
      visit(thread.frames);
    }
  }
}

}  // namespace

std::size_t Timeline::Order() {
  const auto earlier = [](const auto& a, const auto& b) {
    return a.time.from != b.time.from ? a.time.from < b.time.from : a.time.to > b.time.to;
  };
  std::size_t longest = 0;
  Nanos middle = 0;
  ForEachSequence(*this, true, [&](auto& events) {
    if (!std::ranges::is_sorted(events, earlier)) {
      std::sort(events.begin(), events.end(), earlier);
    }
    if (events.size() > longest) {
      longest = events.size();
      middle = events[longest / 2].time.from;
    }
  });
  std::sort(overhead.begin(), overhead.end(), earlier);
  std::size_t dropped = 0;
  ForEachSequence(*this, true, [&](auto& events) {
    for (; !events.empty() && events.front().time.from < middle - limits::kTraceNanos; ++dropped) {
      events.pop_front();
    }
    for (; !events.empty() && events.back().time.from > middle + limits::kTraceNanos; ++dropped) {
      events.pop_back();
    }
  });
  return dropped;
}

Interval Timeline::Extent() const {
  Interval extent = kNoInterval;
  ForEachSequence(*this, false, [&](const auto& events) {
    for (const auto& event : events) {
      extent.Include(event.time);
    }
  });
  return extent;
}

}  // namespace unidle
