#pragma once

#include <cstdint>
#include <vector>

#include "model/timeline.h"

namespace unidle::profile {

// Joins each piece of GPU work to the API call that launched it.
class Launches {
 public:
  struct Launch {
    const HostSpan* call = nullptr;  // Null where the call was not recorded.
    std::size_t thread = 0;
  };

  explicit Launches(const Timeline& timeline);

  [[nodiscard]] Launch Of(std::size_t work) const {
    const Place place = places_[work];
    return place.call == kNowhere ? Launch{} : Launch{&timeline_.threads[place.thread].calls[place.call], place.thread};
  }
  // The threads that launched work, the busiest first.
  [[nodiscard]] const std::vector<std::size_t>& threads() const { return threads_; }
  // The first work whose launch is known. What comes before was launched before the trace began.
  [[nodiscard]] std::size_t first_known() const { return first_known_; }

 private:
  static constexpr std::uint32_t kNowhere = UINT32_MAX;
  struct Place {
    std::uint32_t thread = 0;
    std::uint32_t call = kNowhere;
  };

  const Timeline& timeline_;
  std::vector<Place> places_;
  std::vector<std::size_t> threads_;
  std::size_t first_known_ = 0;
};

// Of spans in order of start, those that hold `time`, innermost first, among the `reach` that started last.
template <typename Visit>
void ForEachEnclosing(const HostSpans& spans, Nanos time, std::size_t reach, Visit visit) {
  auto span = std::ranges::upper_bound(spans, time, {}, [](const HostSpan& s) { return s.time.from; });
  for (; span != spans.begin() && reach > 0; --reach) {
    --span;
    if (span->time.Contains(time)) {
      visit(*span);
    }
  }
}

}  // namespace unidle::profile
