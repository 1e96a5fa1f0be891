#include "profile/steps.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace unidle::profile {
namespace {

constexpr std::string_view kMark = "ProfilerStep#";

enum class Marker : std::uint8_t { kNone, kProfiler, kNamed, kOptimizer };

Marker MarkerOf(std::string_view name) {
  if (name.starts_with(kMark)) {
    return Marker::kProfiler;
  }
  if (name.starts_with("Optimizer.step#")) {
    return Marker::kOptimizer;
  }
  std::string word = Squash(Cut(name, '[').first);
  word.erase(word.find_last_not_of("0123456789") + 1);
  return IsOneOf(word, {"step", "iteration", "iter", "trainstep", "trainingstep"}) ? Marker::kNamed : Marker::kNone;
}

// Of the thread that has the most. With several optimizers, the first one's.
std::vector<HostSpan> Marks(const Timeline& timeline, Marker wanted, Interval span, std::size_t& thread) {
  Memo marker(timeline.names, MarkerOf);
  std::vector<HostSpan> best;
  for (std::size_t i = 0; i < timeline.threads.size(); ++i) {
    std::vector<HostSpan> marks;
    for (const HostSpan& mark : timeline.threads[i].annotations) {
      // Marks may overlap by a rounding error, but one that ends inside another is a part of it.
      if (marker(mark.name) == wanted && mark.time.from < span.to &&
          (marks.empty() ||
           (mark.time.to > marks.back().time.to && (wanted != Marker::kOptimizer || mark.name == marks[0].name)))) {
        marks.push_back(mark);
      }
    }
    if (marks.size() > best.size()) {
      best = std::move(marks);
      thread = i;
    }
  }
  return best;
}

void FromProfiler(const Timeline& timeline, const std::vector<HostSpan>& marks, std::vector<Step>& steps) {
  for (const HostSpan& mark : marks) {
    const auto number = ParseInteger(std::string_view(timeline.names[mark.name]).substr(kMark.size(), 15));
    if (!steps.empty() && (number == steps.back().number + 1 || mark.time.from < steps.back().host.to)) {
      steps.back().host.to = mark.time.from;
    }
    steps.push_back({number.value_or(std::ssize(steps)), mark.time});
  }
  // A profiler that is stopped just after step() leaves a stub.
  if (steps.size() > 1 && steps.back().host.length() * 20 < steps[steps.size() - 2].host.length()) {
    steps.pop_back();
  }
}

void FollowGpu(const Timeline& timeline, const Launches& launches, Steps& found) {
  std::vector<Step>& steps = found.steps;
  for (Step& step : steps) {
    step.time = step.host;
  }
  Nanos done = INT64_MIN;
  for (std::size_t i = 0; i < timeline.work.size() && !steps.empty(); ++i) {
    const HostSpan* call = launches.Of(i).call;
    const Nanos end = timeline.work[i].time.to;
    if (call == nullptr ? i < launches.first_known() : call->time.from < steps[0].host.from) {
      done = std::max(done, end);
    } else if (const Step* step = call == nullptr ? nullptr : found.AtHostTime(call->time.from)) {
      Nanos& until = steps[static_cast<std::size_t>(step - steps.data())].time.to;
      until = std::max(until, end);
    }
  }
  for (Step& step : steps) {
    step.time = {std::max(step.time.from, done), std::max(step.time.to, done)};
    done = step.time.to;
  }
}

}  // namespace

const Step* Steps::AtHostTime(Nanos time) const {
  const auto after = std::ranges::upper_bound(steps, time, {}, [](const Step& step) { return step.host.from; });
  return after != steps.begin() && after[-1].host.Contains(time) ? &after[-1] : nullptr;
}

Steps FindSteps(const Timeline& timeline, const Launches& launches, Interval span) {
  Steps found;
  if (!launches.threads().empty()) {
    // Backward launches more than forward does, but the loop's own thread launches first.
    found.thread = launches.Of(launches.first_known()).thread;
  } else if (!timeline.threads.empty()) {
    const auto size = [](const HostThread& thread) { return thread.operators.size() + thread.calls.size(); };
    found.thread =
        static_cast<std::size_t>(std::ranges::max_element(timeline.threads, {}, size) - timeline.threads.begin());
  }
  if (const auto marks = Marks(timeline, Marker::kProfiler, span, found.thread); !marks.empty()) {
    found.marked = true;
    FromProfiler(timeline, marks, found.steps);
  } else if (const auto named = Marks(timeline, Marker::kNamed, span, found.thread); !named.empty()) {
    for (std::size_t i = 0; i < named.size(); ++i) {
      found.steps.push_back({std::ssize(found.steps),
                             {named[i].time.from, i + 1 < named.size() ? named[i + 1].time.from : named[i].time.to}});
    }
  } else {
    const auto updates = Marks(timeline, Marker::kOptimizer, span, found.thread);
    for (std::size_t i = 1; i < updates.size(); ++i) {
      found.steps.push_back({std::ssize(found.steps), {updates[i - 1].time.to, updates[i].time.to}});
    }
  }
  FollowGpu(timeline, launches, found);
  return found;
}

}  // namespace unidle::profile
