#include "ledger/lane.h"

#include <algorithm>
#include <cmath>

namespace unidle {
namespace {

constexpr double kLargeSwing = 0.4;
constexpr double kPausedKernel = 0.2;
constexpr double kResumedKernel = 0.5;
constexpr Duration kShortestPeriod = std::chrono::minutes{5};

// A GPU that spins in a collective shows full utilization while it draws little more than at rest and moves no data.
constexpr double kHangKernel = 0.98;
constexpr double kHangPowerShare = 0.3;
constexpr double kHangDram = 0.02;
constexpr Duration kShortestHang = std::chrono::minutes{30};

std::optional<double> Scaled(std::optional<double> ratio, double scale) {
  return ratio ? std::optional(std::min(1.0, *ratio * scale)) : std::nullopt;
}

}  // namespace

void AddActivity(const Frame& frame, double scale, double hours, Activity& activity) {
  const std::optional<double> kernel = Scaled(frame.kernel, scale);
  const std::optional<double> sm = Scaled(frame[Metric::kSmActive], scale);
  activity.kernel.Add(kernel, hours);
  activity.sm.Add(kernel ? std::min(sm, kernel) : sm, hours);
  activity.occupancy.Add(Scaled(frame[Metric::kSmOccupancy], scale), hours);
  activity.tensor.Add(Scaled(frame[Metric::kTensorActive], scale), hours);
  activity.dram.Add(Scaled(frame[Metric::kDramActive], scale), hours);
  activity.power_w.Add(frame[Metric::kPowerW] ? frame[Metric::kPowerW] : frame[Metric::kEnergyJ], hours);
}

void Lane::Stretch::Extend(Span more, double more_hours) {
  span = {std::min(span.from, more.from), more.to};

  hours += more_hours;
}

Lane::Lane(Target target, Span held)
    : target_(target), measured_(&target.usage->For(target.run)), held_(held), covered_until_(held.from) {}

void Lane::Add(const Frame& frame, Span span, const Claim& claim) {
  // The first sample after a run's start also stands for the moments since that start.
  if (span.from - covered_until_ <= frame.interval / 2) {
    span.from = covered_until_;
    seen_from_start_ |= covered_until_ == held_.from;
  } else {
    EndQuiet(false);
    EndHang();
    previous_kernel_.reset();
  }
  span = span.Within(held_);
  if (span.empty()) {
    return;
  }
  Measure(frame, span, claim);
  if (held_.to - span.to <= frame.interval) {
    last_frame_ = frame;
    last_claim_ = claim;
  }
}

void Lane::Measure(const Frame& frame, Span span, const Claim& claim) {
  covered_until_ = span.to;
  const double hours = claim.gpus * Hours(span.Within(target_.bins->window()).length());
  Patterns& patterns = measured_->patterns;
  if (const auto used = frame[Metric::kMemoryUsedMib]) {
    const auto free = frame[Metric::kMemoryFreeMib];
    patterns.peak_memory_mib = std::max(patterns.peak_memory_mib, used);
    patterns.total_memory_mib =
        std::max(patterns.total_memory_mib, free ? *used + *free : frame[Metric::kMemoryTotalMib]);
  }
  if (!claim.only_if_idle) {
    AddActivity(frame, claim.scale, hours, measured_->activity);
  }
  if (!frame.kernel) {
    EndQuiet(false);
    return;
  }
  observed_ += span.length();
  const double kernel = std::min(1.0, *frame.kernel * claim.scale);
  const double sm = std::min(kernel, frame[Metric::kSmActive].value_or(1) * claim.scale);
  Book(Bucket::kWorking, span, hours * sm);
  Book(Bucket::kUnderfilled, span, hours * (kernel - sm));
  if (kernel < kQuietKernel) {
    quiet_only_if_idle_ = claim.only_if_idle;
    quiet_ = {std::min(quiet_.from, span.from), span.to};
    unbooked_.push_back({span, hours * (1 - kernel)});
    quiet_hours_ += ever_busy_ ? 0 : hours * (1 - kernel);
    if (quiet_.length() >= kIdleAfter) {
      BookQuiet(Bucket::kIdle);
    }
  } else {
    EndQuiet(false);
    Book(Bucket::kStalled, span, hours * (1 - kernel));
    if (!ever_busy_ && seen_from_start_) {
      patterns.startup_hours += quiet_hours_;
    }
    ever_busy_ = true;
  }
  if (previous_kernel_ && hours > 0) {
    ++patterns.steps;
    patterns.swings += std::abs(kernel - *previous_kernel_) >= kLargeSwing ? 1 : 0;
  }
  previous_kernel_ = kernel;
  WatchPauses(kernel, span, hours * (1 - kernel));
  WatchHang(frame, span, hours);
}

void Lane::Book(Bucket bucket, Span span, double hours) {
  if (hours <= 0) {
    return;
  }
  measured_->On(target_.node)[bucket] += hours;
  if (target_.selected) {
    target_.usage->Plot(*target_.bins, target_.node, span, bucket, hours);
  }
}

void Lane::BookQuiet(Bucket bucket) {
  for (const Stretch& frame : unbooked_) {
    Book(bucket, frame.span, frame.hours);
  }
  unbooked_.clear();
}

void Lane::EndQuiet(bool whole_run) {
  if (whole_run || !quiet_only_if_idle_) {
    BookQuiet(whole_run ? Bucket::kIdle : Bucket::kStalled);
  }
  unbooked_.clear();
  quiet_ = kNever;
}

// A pause is regular if it comes within a fifth of the last period after the one before, and is short beside it.
void Lane::WatchPauses(double kernel, Span span, double lost_hours) {
  if (kernel < kPausedKernel && ever_busy_) {
    pause_.Extend(span, lost_hours);
  }
  if (kernel < kResumedKernel || pause_.span == kNever) {
    return;
  }
  const Duration period = last_pause_ ? pause_.span.from - *last_pause_ : Duration();
  if (period >= kShortestPeriod && std::chrono::abs(period - last_period_) <= period / 5 &&
      pause_.span.length() < period / 2) {
    ++regular_pauses_;
    regular_time_ += period;
  }
  ++pauses_;
  pause_hours_ += pause_.hours;
  last_period_ = period;
  last_pause_ = pause_.span.from;
  pause_ = {};
}

void Lane::WatchHang(const Frame& frame, Span span, double hours) {
  const auto power = frame[Metric::kPowerW];
  const auto limit = frame[Metric::kPowerLimitW] ? frame[Metric::kPowerLimitW] : frame.rated_power_w;
  if (frame.kernel >= kHangKernel && power && limit && *power <= kHangPowerShare * *limit &&
      frame[Metric::kDramActive].value_or(0) <= kHangDram) {
    hang_.Extend(span, hours);
  } else if (hang_.span != kNever) {
    EndHang();
  }
}

void Lane::EndHang() {
  if (hang_.span.length() >= kShortestHang) {
    measured_->patterns.hang_hours += hang_.hours;
  }
  hang_ = {};
}

void Lane::Close() {
  const Span rest{covered_until_, held_.to};
  if (!rest.empty() && rest.length() <= last_frame_.interval / 2) {
    Measure(last_frame_, rest, last_claim_);
  }
  const Span whole = held_.to == kDistantFuture ? Span{held_.from, covered_until_} : held_;
  EndQuiet(quiet_ == whole);
  EndHang();
  Patterns& patterns = measured_->patterns;
  const bool well_observed =
      observed_ >= kIdleAfter && observed_ * 5 >= whole.Within(target_.bins->window()).length() * 4;
  if (!ever_busy_ && well_observed) {
    patterns.never_used_hours += quiet_hours_;
  }
  // The first two pauses only set the period.
  if (regular_pauses_ >= 2 && regular_pauses_ * 10 >= (pauses_ - 2) * 7) {
    patterns.periodic_stall_hours += pause_hours_;
    patterns.stall_period = std::max(patterns.stall_period, regular_time_ / regular_pauses_);
  }
}

}  // namespace unidle
