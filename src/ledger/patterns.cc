#include "ledger/patterns.h"

#include <algorithm>

namespace unidle {
namespace {

constexpr double kPausedKernel = 0.2;
constexpr Duration kShortestPeriod = std::chrono::minutes{5};
constexpr std::size_t kMostPauses = 4096;
constexpr std::ptrdiff_t kLeastPeriods = 3;

constexpr double kHangKernel = 0.98;
constexpr double kHangPowerShare = 0.3;
constexpr double kHangDram = 0.02;
constexpr Duration kShortestHang = std::chrono::minutes{30};

}  // namespace

void Stretch::Extend(const Stretch& more) {
  span = {std::min(span.from, more.span.from), more.span.to};
  hours += more.hours;
}

void PauseWatch::Add(double kernel, const Stretch& lost) {
  if (kernel < kPausedKernel) {
    open_.Extend(lost);
  } else if (open_.span != kNever) {
    all_hours_ += open_.hours;
    if (pauses_.size() < kMostPauses) {
      pauses_.push_back(open_);
      kept_hours_ += open_.hours;
    }
    open_ = {};
  }
}

// Stray dips of a sample or two would break up the period, so the longer pauses are also tried on their own.
std::optional<PauseWatch::Result> PauseWatch::Periodic() const {
  Duration longest{};
  for (const Stretch& pause : pauses_) {
    longest = std::max(longest, pause.span.length());
  }
  const std::optional<Result> of_longer = PeriodicAmong(longest / 2);
  return of_longer ? of_longer : PeriodicAmong({});
}

std::optional<PauseWatch::Result> PauseWatch::PeriodicAmong(Duration shortest) const {
  std::vector<Duration> gaps;
  const Stretch* previous = nullptr;
  Duration paused{};
  double hours = 0;
  for (const Stretch& pause : pauses_) {
    if (pause.span.length() < shortest) {
      continue;
    }
    if (previous != nullptr) {
      gaps.push_back(pause.span.from - previous->span.from);
    }
    previous = &pause;
    paused += pause.span.length();
    hours += pause.hours;
  }
  if (std::ssize(gaps) < kLeastPeriods || hours <= 0) {
    return std::nullopt;
  }
  std::ranges::sort(gaps);
  const Duration period = gaps[gaps.size() / 2];
  const auto steady =
      std::ranges::count_if(gaps, [&](Duration gap) { return std::chrono::abs(gap - period) <= period / 5; });
  const bool brief = paused / (std::ssize(gaps) + 1) < period / 2;
  if (period < kShortestPeriod || !brief || steady < kLeastPeriods || steady * 10 < std::ssize(gaps) * 7) {
    return std::nullopt;
  }
  return Result{period, hours * all_hours_ / kept_hours_};
}

// One sample that looks otherwise does not end a hang, as long as nine in ten agree.
void HangWatch::Add(const Frame& frame, const Stretch& time) {
  const auto power = frame[Metric::kPowerW];
  const auto limit = frame[Metric::kPowerLimitW] ? frame[Metric::kPowerLimitW] : frame.rated_power_w;
  const bool hung = frame.kernel >= kHangKernel && power && limit && *power <= kHangPowerShare * *limit &&
                    frame[Metric::kDramActive].value_or(0) <= kHangDram;
  if (!hung) {
    return;
  }
  if (time.span.from - open_.span.to > frame.interval * 3 / 2) {
    Finish();
  }
  open_.Extend(time);
  matched_ += time.span.length();
}

double HangWatch::Finish() {
  if (open_.span.length() >= kShortestHang && matched_ * 10 >= open_.span.length() * 9) {
    hours_ += open_.hours;
  }
  open_ = {};
  matched_ = {};
  return hours_;
}

}  // namespace unidle
