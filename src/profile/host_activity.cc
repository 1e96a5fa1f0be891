#include "profile/host_activity.h"

#include <algorithm>

namespace unidle::profile {
namespace {

// Python spends tens of microseconds between operators. A pause of a millisecond is something else.
constexpr Nanos kLongPause = kMillisecond;
// An operator that only dispatches takes a few tens of microseconds.
constexpr Nanos kLongOperator = 200 * kMicrosecond;
// A launch takes microseconds. One of milliseconds, with the GPU idle, loads a module or makes a context.
constexpr Nanos kSlowCall = 3 * kMillisecond;
// cuBLAS and cuDNN set themselves up inside their first cudaFree or cudaMalloc.
constexpr Nanos kSlowAllocation = 250 * kMillisecond;
constexpr std::size_t kMostHelpers = 4;

// Where spans nest, the first of these wins.
constexpr std::array kPrecedence = {
    Cause::kProfiler,        Cause::kCheckpoint, Cause::kDataLoader,     Cause::kWarmUp,      Cause::kAllocator,
    Cause::kSynchronization, Cause::kCopyCall,   Cause::kCollectiveCall, Cause::kCpuOperator, Cause::kLaunch};

}  // namespace

class HostActivity::Builder {
 public:
  Builder(const Timeline& timeline, const Launches& launches, HostActivity& out)
      : timeline_(timeline),
        out_(out),
        call_kind_(timeline.names, KindOfCall),
        of_operator_(timeline.names, CauseOfOperator),
        of_annotation_(timeline.names, CauseOfAnnotation),
        of_frame_(timeline.names, CauseOfFrame),
        computes_(timeline.names, Computes),
        can_see_launches_(!launches.threads().empty()) {
    for (std::size_t i = 0; i < timeline.work.size(); ++i) {
      const GpuWork& work = timeline.work[i];
      if (work.kind == WorkKind::kToDevice || work.kind == WorkKind::kToHost) {
        copies_.push_back({launches.Of(i).call, &work});
      }
    }
    std::ranges::sort(copies_, {}, &Copy::call);
  }

  std::vector<const Layer*> LayersOf(std::size_t index) {
    const HostThread& thread = timeline_.threads[index];
    ByCause<Intervals> times;
    AddCalls(index, times);
    Merge(Named(thread.annotations, of_annotation_), times);
    Merge(Named(thread.frames, of_frame_), times);
    Merge(Named(thread.operators, of_operator_), times);
    AddOperators(thread, times);
    return Keep(index, times);
  }

  std::vector<const Layer*> Overhead() {
    Memo of_overhead(timeline_.names, CauseOfOverhead);
    ByCause<Intervals> times = Named(timeline_.overhead, of_overhead);
    return Keep(out_.main_thread_, times);
  }

  // Gloo does its work on threads of its own, while the one that asked for it waits and shows nothing.
  std::vector<const Layer*> Gloo() {
    Memo<bool> is_gloo(timeline_.names, [](std::string_view name) { return name.starts_with("gloo:"); });
    std::vector<Interval> spans;
    for (const HostThread& thread : timeline_.threads) {
      for (const HostSpan& span : thread.annotations) {
        if (is_gloo(span.name)) {
          spans.push_back(span.time);
        }
      }
    }
    ByCause<Intervals> times;
    times[Cause::kCollectiveCall] = Intervals::Of(std::move(spans));
    return Keep(out_.main_thread_, times);
  }

 private:
  struct Copy {
    const HostSpan* call;
    const GpuWork* work;
  };

  [[nodiscard]] const GpuWork* CopyOf(const HostSpan& call) const {
    const auto copy = std::ranges::lower_bound(copies_, &call, {}, &Copy::call);
    return copy != copies_.end() && copy->call == &call ? copy->work : nullptr;
  }

  static ByCause<Intervals> Named(const HostSpans& spans, Memo<std::optional<Cause>>& cause_of) {
    ByCause<Intervals> times;
    for (const HostSpan& span : spans) {
      if (const std::optional<Cause> cause = cause_of(span.name)) {
        times[*cause].Append(span.time);
      }
    }
    return times;
  }

  static void Merge(const ByCause<Intervals>& more, ByCause<Intervals>& times) {
    for (const Cause cause : kPrecedence) {
      if (!more[cause].parts().empty()) {
        times[cause] = times[cause].With(more[cause]);
      }
    }
  }

  std::vector<const Layer*> Keep(std::size_t thread, ByCause<Intervals>& times) {
    std::vector<const Layer*> layers;
    for (const Cause cause : kPrecedence) {
      if (!times[cause].parts().empty()) {
        layers.push_back(&out_.layers_.emplace_back(cause, thread, std::move(times[cause])));
      }
    }
    return layers;
  }

  void AddCalls(std::size_t thread, ByCause<Intervals>& times) {
    const HostSpans& calls = timeline_.threads[thread].calls;
    times[Cause::kLaunch].Reserve(calls.size());
    Nanos upload_ended = INT64_MIN;
    for (const HostSpan& call : calls) {
      Cause cause = Cause::kLaunch;
      Interval blocked = call.time;
      const CallKind kind = call_kind_(call.name);
      const GpuWork* copy = kind == CallKind::kCopy ? CopyOf(call) : nullptr;
      if (copy != nullptr) {
        // A copy to the host is how .item() and .cpu() wait. A call that returns before its copy starts did not wait.
        cause = copy->kind == WorkKind::kToHost ? Cause::kSynchronization : Cause::kCopyCall;
        blocked.to = copy->time.from <= call.time.to ? copy->time.from : blocked.from;
      } else if (kind == CallKind::kSynchronize) {
        // tensor.to(device) is a copy and then a wait for it.
        cause = call.time.from < upload_ended + 50 * kMicrosecond ? Cause::kCopyCall : Cause::kSynchronization;
      } else if (kind == CallKind::kAllocate) {
        cause = call.time.length() < kSlowAllocation ? Cause::kAllocator : Cause::kWarmUp;
        ++out_.allocator_calls_;
      } else if (call.time.length() >= kSlowCall && !timeline_.names[call.name].contains("Graph")) {
        cause = kind == CallKind::kCopy ? Cause::kSynchronization : Cause::kWarmUp;
      }
      if (cause != Cause::kLaunch && cause != Cause::kWarmUp && !blocked.empty()) {
        out_.blocks_.push_back({blocked, cause, static_cast<std::uint32_t>(thread)});
      }
      upload_ended = copy != nullptr && cause == Cause::kCopyCall ? call.time.to : INT64_MIN;
      times[cause].Append(call.time);
    }
  }

  // An operator that takes long and calls nothing on the GPU runs on the CPU.
  void AddOperators(const HostThread& thread, ByCause<Intervals>& times) {
    Intervals all;
    auto call = thread.calls.begin();
    for (const HostSpan& span : thread.operators) {
      all.Append(span.time);
      if (can_see_launches_ && span.time.length() >= kLongOperator && computes_(span.name)) {
        call = std::find_if(call, thread.calls.end(), [&](const HostSpan& c) { return c.time.from >= span.time.from; });
        if (call == thread.calls.end() || call->time.from >= span.time.to) {
          times[Cause::kCpuOperator].Append(span.time);
        }
      } else if (!out_.has_gpu_work_ && computes_(span.name)) {
        times[Cause::kCpuOperator].Append(span.time);
      }
    }
    if (out_.has_gpu_work_ && !thread.operators.empty()) {
      times[Cause::kLaunch] = times[Cause::kLaunch].With(all);
    }
  }

  const Timeline& timeline_;
  HostActivity& out_;
  Memo<CallKind> call_kind_;
  Memo<std::optional<Cause>> of_operator_;
  Memo<std::optional<Cause>> of_annotation_;
  Memo<std::optional<Cause>> of_frame_;
  Memo<bool> computes_;
  bool can_see_launches_;
  std::deque<Copy> copies_;
};

HostActivity::HostActivity(const Timeline& timeline, const Launches& launches, std::size_t main_thread)
    : stacks_(std::max<std::size_t>(1, timeline.threads.size())),
      main_thread_(main_thread),
      has_gpu_work_(!timeline.work.empty()) {
  traced_ = std::ranges::any_of(timeline.threads,
                                [](const HostThread& t) { return !t.calls.empty() || !t.operators.empty(); });
  if (timeline.threads.empty()) {
    return;
  }
  Builder builder(timeline, launches, *this);
  std::vector<std::size_t> threads{main_thread};
  std::ranges::copy_if(launches.threads(), std::back_inserter(threads),
                       [&](std::size_t t) { return t != main_thread; });
  // With no launches to go by, backward's thread is known by its operators.
  for (std::size_t thread = 0; thread < timeline.threads.size() && launches.threads().empty() && has_gpu_work_;
       ++thread) {
    if (thread != main_thread && !timeline.threads[thread].operators.empty()) {
      threads.push_back(thread);
    }
  }
  std::vector<std::vector<const Layer*>> own;
  own.reserve(threads.size());
  for (const std::size_t thread : threads) {
    own.push_back(builder.LayersOf(thread));
  }
  const std::vector<const Layer*> overhead = builder.Overhead();
  const std::vector<const Layer*> gloo = builder.Gloo();
  for (std::size_t i = 0; i < threads.size(); ++i) {
    std::vector<const Layer*>& stack = stacks_[threads[i]];
    stack = overhead;
    std::ranges::copy(own[i], std::back_inserter(stack));
    for (std::size_t other = 0; other < std::min(threads.size(), kMostHelpers); ++other) {
      if (other != i) {
        std::ranges::copy(own[other], std::back_inserter(stack));
      }
    }
    std::ranges::copy(gloo, std::back_inserter(stack));
  }
  std::ranges::sort(blocks_, {}, [](const Block& block) { return block.time.to; });
}

void HostActivity::Peel(Interval window, std::span<const Layer* const> layers, const Visit& visit) const {
  if (layers.empty()) {
    const bool brief = has_gpu_work_ && window.length() < kLongPause;
    visit({window, !traced_ ? Cause::kUnknown : (brief ? Cause::kLaunch : Cause::kHostCode), main_thread_});
    return;
  }
  const Layer& layer = *layers.front();
  const std::vector<Interval>& parts = layer.times.parts();
  while (layer.hint < parts.size() && parts[layer.hint].to <= window.from) {
    ++layer.hint;
  }
  for (std::size_t i = layer.hint; i < parts.size() && parts[i].from < window.to; ++i) {
    if (parts[i].from > window.from) {
      Peel({window.from, parts[i].from}, layers.subspan(1), visit);
    }
    visit({parts[i].Within(window), layer.cause, layer.thread});
    window.from = parts[i].to;
  }
  if (!window.empty()) {
    Peel(window, layers.subspan(1), visit);
  }
}

void HostActivity::Explain(Interval window, std::size_t thread, const Visit& visit) const {
  if (!window.empty()) {
    Peel(window, stacks_[thread], visit);
  }
}

Nanos HostActivity::InLoader(Interval window) const {
  const auto loader = std::ranges::find_if(
      layers_, [&](const Layer& layer) { return layer.cause == Cause::kDataLoader && layer.thread == main_thread_; });
  return loader == layers_.end() ? 0 : loader->times.LengthWithin(window);
}

bool HostActivity::IsSaving(std::size_t thread, Nanos time) const {
  return std::ranges::any_of(stacks_[thread], [&](const Layer* layer) {
    return layer->cause == Cause::kCheckpoint && layer->thread == thread &&
           !layer->times.Touching({time, time + 1}).empty();
  });
}

}  // namespace unidle::profile
