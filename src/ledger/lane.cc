#include "ledger/lane.h"

#include <algorithm>
#include <cmath>

namespace unidle {
namespace {

constexpr double kLargeSwing = 0.4;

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

Lane::Lane(Target target, Span held)
    : target_(target), measured_(&target.usage->For(target.run)), held_(held), covered_until_(held.from) {}

void Lane::Add(const Frame& frame, Span span, const Claim& claim) {
  // The first sample after a run's start also stands for the moments since that start.
  if (span.from - covered_until_ <= frame.interval / 2) {
    span.from = covered_until_;
    seen_from_start_ |= covered_until_ == held_.from;
  } else {
    EndQuiet(false);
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
    // A frame can give the most of its step, and where the step holds a start or an end that may be another run's.
    std::optional<double>& peak = frame.span.Within(held_) == frame.span ? inner_memory_mib_ : edge_memory_mib_;
    peak = std::max(peak, used);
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
    quiet_gpus_ = claim.gpus;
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
  if (ever_busy_) {
    pauses_.Add(kernel, {span, hours * (1 - kernel)});
  }
  hangs_.Add(frame, {span, hours});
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
  if (quiet_.length() >= kIdleAfter) {
    measured_->idle_stretches.emplace_back(quiet_, quiet_gpus_);
  }
  unbooked_.clear();
  quiet_ = kNever;
}

void Lane::Close() {
  const Span rest{covered_until_, held_.to};
  if (!rest.empty() && rest.length() <= last_frame_.interval / 2) {
    Measure(last_frame_, rest, last_claim_);
  }
  const Span whole = held_.to == kDistantFuture ? Span{held_.from, covered_until_} : held_;
  EndQuiet(quiet_ == whole);
  Patterns& patterns = measured_->patterns;
  patterns.peak_memory_mib =
      std::max(patterns.peak_memory_mib, inner_memory_mib_ ? inner_memory_mib_ : edge_memory_mib_);
  patterns.hang_hours += hangs_.Finish();
  const bool well_observed =
      observed_ >= kIdleAfter && observed_ * 5 >= whole.Within(target_.bins->window()).length() * 4;
  if (!ever_busy_ && well_observed) {
    patterns.never_used_hours += quiet_hours_;
  }
  if (const auto periodic = pauses_.Periodic()) {
    patterns.periodic_stall_hours += periodic->hours;
    patterns.stall_period = std::max(patterns.stall_period, periodic->period);
  }
}

}  // namespace unidle
