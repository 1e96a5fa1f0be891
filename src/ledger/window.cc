#include "ledger/window.h"

#include <fmt/core.h>

#include "ledger/frames.h"

namespace unidle {
namespace {

struct Extents {
  Span all = kNever;
  Time first_end = kDistantFuture;
  Time last_submit = kDistantPast;
  std::size_t ended = 0;
};

Extents Measure(const History& history) {
  Extents extents;
  bool open_ended = false;
  for (const Run& run : history.runs) {
    if (run.from_listing()) {
      continue;
    }
    if (run.submit) {
      extents.all.from = std::min(extents.all.from, *run.submit);
      extents.last_submit = std::max(extents.last_submit, *run.submit);
    } else if (run.eligible) {
      extents.all.from = std::min(extents.all.from, *run.eligible);
    }
    if (!run.start) {
      continue;
    }
    extents.all.Include(*run.start);
    if (run.end) {
      extents.all.Include(*run.end);
    }
    if (run.end && run.outcome != Outcome::kRunning) {
      extents.first_end = std::min(extents.first_end, *run.end);
      ++extents.ended;
    }
    open_ended |= !run.end;
  }
  // A job that is still running was running when the last one was submitted.
  if (open_ended || extents.all.to == kDistantPast) {
    extents.all.to = std::max(extents.all.to, extents.last_submit);
  }
  return extents;
}

}  // namespace

Result<Span> ChooseWindow(const History& history, Maybe<Time> from, Maybe<Time> to, Notes& notes) {
  if (history.snapshot) {
    return kSnapshotSpan;
  }
  Extents extents = Measure(history);
  const Time first_job = extents.all.from;
  for (std::size_t i = 0; history.telemetry && i < history.telemetry->devices().size(); ++i) {
    const Device& device = history.telemetry->devices()[i];
    // Half a sample's interval is no reason to stretch a window that jobs have set.
    const Span exact = history.knows.jobs ? history.telemetry->Extent(device) : SampledSpan(*history.telemetry, device);
    extents.all = {std::min(extents.all.from, exact.from), std::max(extents.all.to, exact.to)};
  }
  // Kubernetes was watched for all that time, whether or not any pod came.
  if (history.scheduler == Scheduler::kKubernetes && history.queried.from != kDistantPast &&
      history.queried.to != kDistantFuture) {
    extents.all = history.queried;
  }
  const Span input = extents.all.Within(history.queried);
  Span window{from.value_or(input.from),
              to.value_or(history.queried.to == kDistantFuture ? input.to : history.queried.to)};
  if (input.from > input.to && !(from && to)) {
    return Span{};
  }
  if (window.empty() && (from || to)) {
    return InputError(fmt::format(
        "the window from {} to {} is empty; the input spans {} to {}, and a length such as 30d counts back from now",
        FormatIso(window.from), FormatIso(window.to), FormatIso(input.from), FormatIso(input.to)));
  }
  const Duration beyond =
      window.length() -
      window.Within({input.from, std::max(input.to, window.to == history.queried.to ? window.to : input.to)}).length();
  if (beyond > window.length() / 10 && beyond > std::chrono::hours{12} && input.from <= input.to) {
    notes.Warn("window_beyond_input", fmt::format("the input spans only {} to {}; outside it GPUs count as free",
                                                  FormatIso(input.from), FormatIso(input.to)));
  }
  // An export holds the long jobs that reach into it, and none of the short ones that ran beside them.
  constexpr std::size_t kEnoughJobs = 20;
  if (!from && window.from == first_job && history.knows.dates && extents.ended >= kEnoughJobs &&
      extents.first_end - window.from > window.length() / 10) {
    notes.Warn("export_starts_later",
               fmt::format("no job ends before {0}, so the export may start there; if so, add --from {0}",
                           FormatIso(extents.first_end)));
  }
  return window;
}

Bins::Bins(Span window) : window_(window) {
  constexpr std::int64_t kMostBins = 200;
  for (const int seconds :
       {1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 14400, 21600, 43200, 86400}) {
    step_ = std::chrono::seconds{seconds};
    if (step_ * kMostBins >= window.length()) {
      break;
    }
  }
  step_ *= std::max<std::int64_t>(1, (window.length() / step_ + kMostBins - 1) / kMostBins);
  size_ = static_cast<std::size_t>((window.length() + step_ - Duration{1}) / step_);
}

}  // namespace unidle
