#include "profile/rank.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "profile/collectives.h"
#include "profile/gaps.h"
#include "profile/kernels.h"
#include "profile/picture.h"

namespace unidle::profile {
namespace {

// When a file is cut or CUPTI's buffers fill, the GPU's events stop while the host's go on. What follows is unknown,
// and must not count as idle.
Interval KnownSpan(const Timeline& timeline, Notes& notes) {
  constexpr std::size_t kLostLaunches = 50;
  Interval span = timeline.Extent();
  if (timeline.work.empty()) {
    return span;
  }
  const Nanos last = std::ranges::max(timeline.work, {}, [](const GpuWork& work) { return work.time.to; }).time.to;
  Memo kind(timeline.names, KindOfCall);
  std::size_t lost = 0;
  for (const HostThread& thread : timeline.threads) {
    for (auto call = thread.calls.rbegin(); call != thread.calls.rend() && call->time.from > last; ++call) {
      lost += kind(call->name) == CallKind::kLaunch ? 1 : 0;
    }
  }
  if (lost >= kLostLaunches && !timeline.truncated) {
    notes.Warn("gpu_events_stop", "the GPU's events stop before the host's, so the span ends with them", timeline.file);
  }
  span.to = lost >= kLostLaunches || timeline.truncated ? last : span.to;
  return span;
}

void Describe(const Timeline& timeline, RankProfile& rank) {
  rank.file = timeline.file;
  rank.rank = timeline.rank;
  rank.world_size = timeline.world_size;
  rank.backend = timeline.backend;
  rank.visible_gpus = timeline.devices.size();
  rank.peak_allocated_bytes = timeline.peak_allocated_bytes;
  rank.peak_reserved_bytes = timeline.peak_reserved_bytes;
  rank.traced_python = timeline.traced_python;
  if (!timeline.devices.empty() && !timeline.work.empty()) {
    const auto used = timeline.devices.find(timeline.work.front().device);
    rank.gpu = (used == timeline.devices.end() ? timeline.devices.begin() : used)->second;
  }
  for (std::size_t i = 0; i < timeline.names.size(); ++i) {
    const std::string& name = timeline.names[static_cast<Name>(i)];
    rank.loader_has_no_workers |= name.starts_with("enumerate(DataLoader)#_SingleProcess");
    rank.has_operators |= name.starts_with("aten::");
    rank.data_parallel |= name.starts_with("DataParallel.forward");
    rank.trains |=
        name.starts_with("Optimizer.step") || name.starts_with("autograd::engine") || name.ends_with("Backward");
  }
}

// Splits the time in which the GPU works, and returns it.
Intervals ChargeWork(const Timeline& timeline, RankProfile& rank) {
  Intervals compute;
  Intervals communication;
  Intervals copies;
  Intervals busy;
  // Pages that are never written cost nothing, and growing by doubling would.
  for (Intervals* times : {&compute, &communication, &copies, &busy}) {
    times->Reserve(timeline.work.size());
  }
  Memo traits(timeline.names, TraitsOfKernel);
  std::array<Nanos, UINT8_MAX + 1> busy_until{};
  busy_until.fill(INT64_MIN);
  for (const GpuWork& work : timeline.work) {
    busy.Append(work.time);
    if (work.kind == WorkKind::kKernel) {
      (traits(work.name).is_collective ? communication : compute).Append(work.time);
    } else if (work.kind != WorkKind::kOnDevice) {
      copies.Append(work.time);
    }
    Nanos& until = busy_until[work.device];
    rank.busy_by_device[work.device] += Interval{std::max(until, work.time.from), work.time.to}.length();
    until = std::max(until, work.time.to);
  }
  rank.busy = busy.Length();
  rank.exposed = communication.Without(compute);
  rank.communication = communication.Length();
  rank.overlapped = rank.communication - rank.exposed.Length();
  ByCause<Nanos>& causes = rank.causes;
  causes[Cause::kCompute] = compute.Length();
  causes[Cause::kUnsplit] = rank.exposed.Length();
  for (const Interval copy : copies.parts()) {
    causes[Cause::kHostCopy] += copy.length() - compute.LengthWithin(copy) - rank.exposed.LengthWithin(copy);
  }
  causes[Cause::kDeviceCopy] = rank.busy - causes[Cause::kCompute] - causes[Cause::kUnsplit] - causes[Cause::kHostCopy];
  Paint(compute, &StepPicture::Slice::compute, rank.picture);
  Paint(communication, &StepPicture::Slice::communication, rank.picture);
  Paint(copies, &StepPicture::Slice::copy, rank.picture);
  return busy;
}

void WarnOfLimits(const RankProfile& rank, Notes& notes) {
  if (Share(rank.basis(), rank.span.length()) < 0.9) {
    notes.Warn("time_outside_steps",
               "over 10% of a trace is outside its steps or the profiler's own, and findings are shares of the rest",
               rank.file);
  }
  if (!rank.has_gpu_work()) {
    notes.Warn("no_gpu_work", "a trace holds no GPU work, so only the host's time is split", rank.file);
    return;
  }
  if (Share(rank.unseen + rank.causes[Cause::kHeldUp], rank.basis()) >= 0.05) {
    notes.Warn("gpu_work_unseen",
               "the GPU seems busy with work that the trace lacks, as of a CUDA graph or another process, so idle "
               "time is overstated",
               rank.file);
  }
  if (rank.traced_python && rank.ShareOf(Cause::kLaunch) >= 0.1) {
    notes.Warn("python_traced", "Python stacks were recorded, which slows the host; launch time is overstated",
               rank.file);
  }
  if (rank.ShareOf(Cause::kWarmUp) >= 0.1) {
    notes.Warn("warm_up_traced", "the trace includes compilation or start-up; trace later steps", rank.file);
  }
  if (rank.ShareOf(Cause::kUnknown) >= 0.05) {
    notes.Warn("host_not_traced", "a trace holds no host events, so its idle time has no cause", rank.file);
  }
}

}  // namespace

Nanos RankProfile::StepsLength() const {
  return std::transform_reduce(steps.begin(), steps.end(), Nanos{0}, std::plus(),
                               [](const Step& step) { return step.time.length(); });
}

std::optional<double> RankProfile::MeanStepSeconds() const {
  return StepsLength() == 0 ? std::nullopt
                            : std::optional(ToSeconds(StepsLength()) / static_cast<double>(steps.size()));
}

RankProfile ProfileRank(const Timeline& timeline, Notes& notes) {
  RankProfile rank;
  Describe(timeline, rank);
  rank.span = KnownSpan(timeline, notes);
  const Launches launches(timeline);
  const Steps steps = FindSteps(timeline, launches, rank.span);
  const HostActivity host(timeline, launches, steps.thread);
  const RankView view{timeline, launches, steps, host};
  rank.steps = steps.steps;
  rank.picture = FramePicture(timeline, steps, rank.span);
  rank.host_in_loader = host.InLoader(rank.span);
  rank.allocator_calls = host.allocator_calls();
  rank.blocking_calls = std::ranges::count(host.blocks(), Cause::kSynchronization, &HostActivity::Block::cause);
  SumWork(view, rank);
  rank.collectives = ListCollectives(view, rank);
  ChargeGaps(view, ChargeWork(timeline, rank), rank);
  WarnOfLimits(rank, notes);
  return rank;
}

}  // namespace unidle::profile
