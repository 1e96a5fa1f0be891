#include "profile/launches.h"

#include <algorithm>
#include <numeric>

#include "profile/vocabulary.h"

namespace unidle::profile {

Launches::Launches(const Timeline& timeline) : timeline_(timeline), places_(timeline.work.size()) {
  struct Entry {
    std::uint32_t correlation;
    Place place;
  };
  std::vector<Entry> entries;
  entries.reserve(std::transform_reduce(timeline.threads.begin(), timeline.threads.end(), std::size_t{0}, std::plus(),
                                        [](const HostThread& thread) { return thread.calls.size(); }));
  Memo kind(timeline.names, KindOfCall);
  for (std::uint32_t thread = 0; thread < timeline.threads.size(); ++thread) {
    std::uint32_t index = 0;
    for (const HostSpan& call : timeline.threads[thread].calls) {
      if (call.detail != 0 && (kind(call.name) == CallKind::kLaunch || kind(call.name) == CallKind::kCopy)) {
        entries.push_back({call.detail, {thread, index}});
      }
      ++index;
    }
  }
  if (!std::ranges::is_sorted(entries, {}, &Entry::correlation)) {
    std::ranges::stable_sort(entries, {}, &Entry::correlation);
  }
  std::vector<std::size_t> launched(timeline.threads.size());
  auto found = entries.begin();
  std::size_t index = 0;
  for (const GpuWork& work : timeline.work) {
    // Work mostly runs in the order of its launches.
    const bool is_next = entries.end() - found > 1 && found[1].correlation == work.correlation;
    found = is_next ? found + 1 : std::ranges::lower_bound(entries, work.correlation, {}, &Entry::correlation);
    if (found != entries.end() && found->correlation == work.correlation) {
      places_[index] = found->place;
      ++launched[found->place.thread];
    }
    ++index;
  }
  const auto known = std::ranges::find_if(places_, [](Place place) { return place.call != kNowhere; });
  first_known_ = known == places_.end() ? 0 : static_cast<std::size_t>(known - places_.begin());
  for (std::size_t thread = 0; thread < launched.size(); ++thread) {
    if (launched[thread] > 0) {
      threads_.push_back(thread);
    }
  }
  std::ranges::stable_sort(threads_, std::greater(), [&](std::size_t thread) { return launched[thread]; });
}

}  // namespace unidle::profile
