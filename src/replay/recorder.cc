#include "replay/recorder.h"

#include <algorithm>

namespace unidle::replay {
namespace {

GpuUnits UnitsOf(const placement::Need& need) {
  return need.mig == placement::MigShape::kNone ? need.gpu_milli() * (kGpu / placement::kWhole)
                                                : RuleOf(need.mig).share();
}

}  // namespace

GpuUnits UnitsOf(const placement::Seat& seat, const History& frame) {
  return seat.need.sole ? frame.nodes[seat.node].gpus : UnitsOf(seat.need);
}

Recorder::Recorder(const Workload& workload, Replayed& replayed)
    : workload_(workload), history_(replayed.history), usage_(replayed.usage), bins_(workload.window) {
  usage_.by_bin.resize(bins_.size());
  history_.runs.reserve(workload.tasks.size() + workload.tasks.size() / 4);
}

Run& Recorder::Copy(const Task& task, Time eligible) {
  Run& run = history_.runs.emplace_back(workload_.RunOf(task));
  run.eligible = eligible;
  run.start = run.end = {};
  run.suspended = {};
  run.detail.reset();
  run.nodes = Name::kNone;
  run.placement_count = 0;
  run.wait_reason = WaitReason::kUnknown;
  run.start_assumed = run.node_failed = false;
  return run;
}

void Recorder::AddWaiting(const Task& task, Time eligible) { Copy(task, eligible).outcome = Outcome::kPending; }

void Recorder::Add(const Task& task, const Course& course, const Stay& stay, std::span<const placement::Seat> seats) {
  Run& run = Copy(task, stay.eligible);
  run.start = stay.span.from;
  run.end = stay.span.to;
  run.outcome = stay.last ? run.outcome : Outcome::kInterrupted;
  run.gpus = 0;
  run.cpus = run.memory_mib = 0;
  run.first_placement = static_cast<std::uint32_t>(history_.placements.size());
  GpuUnits asked = 0;
  for (const placement::Seat& seat : seats) {
    const auto earlier = std::span(history_.placements).subspan(run.first_placement);
    const bool shares_node =
        seat.need.mig != placement::MigShape::kNone && !earlier.empty() && earlier.back().node == seat.node;
    Placement& part = shares_node
                          ? earlier.back()
                          : history_.placements.emplace_back(Placement{.node = seat.node, .type = run.wanted_model});
    const auto cpus = static_cast<float>(static_cast<double>(seat.need.millicpus) / 1000);
    part.cpus += cpus;
    part.memory_mib += static_cast<float>(seat.need.memory_mib);
    part.gpus += UnitsOf(seat, history_);
    run.cpus += cpus;
    run.memory_mib += static_cast<float>(seat.need.memory_mib);
    run.gpus += UnitsOf(seat, history_);
    asked += UnitsOf(seat.need);
  }
  run.node_count = run.placement_count = static_cast<std::uint32_t>(history_.placements.size()) - run.first_placement;
  AddUsage(task, course, stay, asked);
}

// Time beyond the work is stalled, and GPUs that the job did not ask for are idle. On part of a card, the job keeps
// its most useful hours.
void Recorder::AddUsage(const Task& task, const Course& course, const Stay& stay, GpuUnits asked) {
  const Run& run = history_.runs.back();
  const double length = Hours(stay.span.length());
  const double inside = Hours(stay.span.Within(bins_.window()).length());
  const double work = ToGpus(course.gpus) * Hours(stay.work);
  double room = ToGpus(asked) * length;
  if (inside <= 0 || (workload_.usage->Of(task.run) == nullptr && run.gpus == asked && room <= work + 1e-9)) {
    return;
  }
  const Buckets shares = SharesOf(workload_, task, course);
  Buckets hours;
  for (const Bucket bucket :
       {Bucket::kWorking, Bucket::kUnmeasured, Bucket::kUnderfilled, Bucket::kStalled, Bucket::kIdle}) {
    room -= hours[bucket] = std::min(shares[bucket] * work, room);
  }
  hours[Bucket::kStalled] += room;
  hours[Bucket::kIdle] += ToGpus(run.gpus - asked) * length;
  hours[Bucket::kUnmeasured] = 0;
  usage_.For(history_.runs.size() - 1).On(RunUsage::kAnyNode).Add(hours, inside / length);
  for (const Bucket bucket : Buckets::Keys()) {
    usage_.Plot(bins_, RunUsage::kAnyNode, stay.span, bucket, hours[bucket] * inside / length);
  }
}

}  // namespace unidle::replay
