#pragma once

#include <algorithm>
#include <cstddef>

#include "model/history.h"

namespace unidle {

// The audited period: as asked, and otherwise from the input's first moment to the end of its last run or sample.
Result<Span> ChooseWindow(const History& history, Maybe<Time> from, Maybe<Time> to, Notes& notes);

// Cuts a window into at most about 200 steps of a round length. The last may be short.
class Bins {
 public:
  Bins() = default;
  explicit Bins(Span window);

  [[nodiscard]] Span window() const { return window_; }
  [[nodiscard]] Duration step() const { return step_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  Span operator[](std::size_t bin) const {
    const Time from = window_.from + step_ * static_cast<std::int64_t>(bin);
    return {from, std::min(from + step_, window_.to)};
  }

  // Calls visit(bin, hours) for each step that the span overlaps.
  template <typename Visit>
  void Spread(Span span, Visit visit) const {
    span = span.Within(window_);
    if (span.empty()) {
      return;
    }
    for (auto bin = static_cast<std::size_t>((span.from - window_.from) / step_); span.from < span.to; ++bin) {
      const Time end = std::min((*this)[bin].to, span.to);
      visit(bin, Hours(end - span.from));
      span.from = end;
    }
  }

 private:
  Span window_;
  Duration step_{1};
  std::size_t size_ = 0;
};

}  // namespace unidle
