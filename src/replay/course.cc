#include "replay/course.h"

#include <algorithm>
#include <cmath>

#include "replay/rules.h"

namespace unidle::replay {
namespace {

// Telemetry may stop this long before a job's recorded end.
constexpr Duration kEndTolerance = std::chrono::minutes{5};

Duration LengthOf(double gpu_hours, GpuUnits gpus) {
  return gpus == 0 ? Duration{} : DurationOf(3600 * gpu_hours / ToGpus(gpus)).value_or(Duration{});
}

void AddPauses(const Run& run, const RunUsage& usage, const Scenario& scenario, Course& course) {
  const Time origin = *run.start + course.cold_start;
  for (const Span idle : WhollyIdle(run, usage)) {
    Pause pause{std::max(idle.from - origin, Duration{}) + *scenario.reclaim_idle, idle.to - origin};
    pause.to = pause.to + kEndTolerance >= course.work ? course.work : pause.to;
    if (pause.from >= pause.to || (!course.pauses.empty() && pause.from <= course.pauses.back().to)) {
      continue;
    }
    if (pause.to < course.work && IsBatch(run) && !scenario.checkpoint_cost) {
      course.spared = true;
    } else {
      course.pauses.push_back(pause);
    }
  }
}

}  // namespace

Course CourseOf(const Workload& workload, const Task& task, const Scenario& scenario) {
  const Run& run = workload.RunOf(task);
  const RunUsage* usage = workload.usage->Of(task.run);
  Course course{.work = task.length, .gpus = run.gpus};
  if (run.kind == Kind::kServing && run.gpus > 0) {
    const Duration measured = LengthOf(ColdStartHours(run, usage, kAlways), run.gpus);
    course.cold_start = std::min(measured > Duration{} ? measured : scenario.cold_start.value_or({}), task.length);
    course.work -= course.cold_start;
  }
  if (!scenario.savings.empty()) {
    const Saving saving = scenario.savings[task.run];
    const double hours = Hours(run.held().Within(workload.window).length());
    if (saving.unused_hours > 0 && hours > 0 && run.gpus % kGpu == 0) {
      course.gpus = std::max<GpuUnits>(run.gpus - std::llrint(saving.unused_hours / hours) * kGpu, 0);
    }
    course.work = std::max(course.work - LengthOf(saving.stall_hours, course.gpus), Duration{});
  }
  const ReclaimScope& scope = scenario.reclaim_scope;
  const bool in_scope =
      run.kind == Kind::kInteractive ? scope.interactive : (run.kind == Kind::kServing ? scope.serving : scope.others);
  if (scenario.reclaim_idle && in_scope && usage != nullptr && course.gpus > 0) {
    AddPauses(run, *usage, scenario, course);
  }
  const Span whole{*run.start, *run.start + task.length};
  Duration all = whole.length();
  Duration inside = whole.Within(workload.window).length();
  for (const Pause& pause : course.pauses) {
    const Span span{whole.from + course.cold_start + pause.from, whole.from + course.cold_start + pause.to};
    all -= span.length();
    inside -= span.Within(workload.window).length();
  }
  course.window_share = all > Duration{} ? Hours(inside) / Hours(all) : 1;
  return course;
}

// What the scenario cuts from the run comes out of its idle time first, and then out of its stalls.
Buckets SharesOf(const Workload& workload, const Task& task, const Course& course) {
  const Run& run = workload.RunOf(task);
  const RunUsage* usage = workload.usage->Of(task.run);
  const double recorded = run.GpuHoursIn(workload.window);
  Buckets hours;
  for (std::size_t i = 0; usage != nullptr && i < usage->by_node.size(); ++i) {
    hours.Add(usage->by_node[i].second);
  }
  hours[Bucket::kUnmeasured] = std::max(recorded - Measured(hours), 0.0);
  Duration kept = course.work;
  for (const Pause& pause : course.pauses) {
    kept -= pause.to - pause.from;
  }
  const Time end = run.end.value_or(*run.start + task.length);
  double cut = ToGpus(run.gpus) * Hours(end - *run.start) - ToGpus(course.gpus) * Hours(kept);
  for (const Bucket bucket : {Bucket::kIdle, Bucket::kStalled}) {
    const double taken = std::clamp(cut, 0.0, hours[bucket]);
    hours[bucket] -= taken;
    cut -= taken;
  }
  Buckets shares;
  if (hours.Sum() > 1e-12) {
    shares.Add(hours, 1 / hours.Sum());
  } else {
    shares[Bucket::kUnmeasured] = 1;
  }
  return shares;
}

}  // namespace unidle::replay
