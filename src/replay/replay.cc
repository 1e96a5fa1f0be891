#include "replay/replay.h"

#include <algorithm>
#include <cmath>

#include "replay/runner.h"
#include "scheduling/decide.h"

namespace unidle::replay {
namespace {

using scheduling::JobId;
using What = Disruption::What;

// As a real scheduler does, ours looks at a long queue less often: it takes this long for each distinct request in it.
constexpr Duration kTimePerLine{20};
constexpr std::int64_t kFreeLines = 50;

// The event loop: it tells the scheduler what happens, and the jobs what the scheduler decides.
class Loop {
 public:
  Loop(const Workload& workload, const Site& site, const Scenario& scenario, const Rules& rules,
       const ReplayOptions& options, Notes& notes)
      : workload_(workload),
        site_(site),
        scenario_(scenario),
        rules_(rules),
        options_(options),
        notes_(notes),
        replayed_{.history = site.frame, .fates = std::vector<Fate>(workload.tasks.size())},
        fleet_(site.specs),
        shaper_(workload, site, scenario, fleet_),
        state_(fleet_, rules.config()),
        disruptions_(workload, site, scenario, notes),
        runner_(workload, scenario, disruptions_, options.record, replayed_),
        closures_(site.specs.size()),
        now_(workload.tasks.front().arrival) {}

  Result<Replayed> Run() {
    for (; !IsOver(); MoveOn()) {
      if (disruptions_.is_exhausted() || now_ - workload_.window.to > std::chrono::years{100}) {
        return InputError("the jobs do not end within 100 years or 2 million failures");
      }
      if (waited_ > options_.most_waiting) {
        replayed_.cut_short = true;
        return std::move(replayed_);
      }
      while (const auto job = runner_.clocks().Due()) {
        Proceed(*job);
      }
      while (disruptions_.next() <= now_) {
        Disrupt(disruptions_.Pop());
      }
      for (; !sleepers_.empty() && sleepers_.top().first <= now_; sleepers_.pop()) {
        Wake(sleepers_.top().second);
      }
      for (; next_task_ < workload_.tasks.size() && workload_.tasks[next_task_].arrival <= now_; ++next_task_) {
        Arrive(next_task_);
      }
      review_ = next_cycle_;
      if (now_ >= next_cycle_) {
        Carry(Decide(state_, now_));
      }
    }
    for (const JobId job : runner_.Unfinished()) {
      replayed_.unrun.push_back({job, "the nodes that it needs were gone for good"});
      runner_.Forget(job, true);
    }
    return std::move(replayed_);
  }

 private:
  // Failures go on to the window's end, so that the ledger has their down time.
  [[nodiscard]] bool IsOver() const {
    const bool may_start = state_.has_waiting() && (disruptions_.may_open() || review_ != kDistantFuture);
    return now_ == kDistantFuture || (next_task_ == workload_.tasks.size() && sleepers_.empty() && runner_.is_idle() &&
                                      !may_start && now_ > workload_.window.to);
  }

  void MoveOn() {
    const Time next =
        std::min({review_, runner_.clocks().Next(), disruptions_.next(),
                  sleepers_.empty() ? kDistantFuture : sleepers_.top().first,
                  next_task_ < workload_.tasks.size() ? workload_.tasks[next_task_].arrival : kDistantFuture});
    if (next != kDistantFuture) {
      waited_ += options_.most_waiting == Duration::max() ? Duration{} : (next - now_) * waiting_gpu_jobs_;
      runner_.clocks().Advance(next);
    }
    now_ = next;
  }

  void CountWaiting(JobId job, int change) { waiting_gpu_jobs_ += state_.MilliOf(job) > 0 ? change : 0; }

  void Arrive(JobId job) {
    const Task& task = workload_.tasks[job];
    Course course = CourseOf(workload_, task, scenario_);
    if (course.spared) {
      notes_.Warn("reclaim_would_lose_work",
                  "batch jobs were idle that long and then worked again; with no checkpoint_cost they are left alone",
                  DisplayId(workload_.RunOf(task)));
    }
    const GpuUnits gpus = course.gpus;
    Shaped shaped = shaper_.Shape(task, gpus);
    scheduling::Request request = rules_.RequestFor(task, gpus, runner_.Admit(job, std::move(course), shaped));
    std::vector<placement::Need>& members = shaped.gang.members;
    if (scenario_.elastic && gpus > 0 && IsBatch(workload_.RunOf(task)) && members.front() == members.back()) {
      const auto least =
          static_cast<std::size_t>(std::ceil(*scenario_.elastic * static_cast<double>(members.size()) - 1e-9));
      request.extras = static_cast<std::uint32_t>(members.size() - std::max<std::size_t>(least, 1));
      members.resize(members.size() - request.extras);
    }
    request.gang = state_.Describe(shaped.gang);
    const scheduling::RequestId id = state_.Describe(request);
    if (const auto refusal = state_.WhyNever(id)) {
      replayed_.unrun.push_back({job, rules_.Phrase(*refusal)});
      runner_.Forget(job, false);
      return;
    }
    state_.Submit(job, id, now_);
    CountWaiting(job, 1);
  }

  void Wake(JobId job) {
    runner_.Wake(job, now_);
    state_.Submit(job, state_.job(job).request, now_, runner_.ServedBy(job));
    CountWaiting(job, 1);
  }

  void Proceed(JobId job) {
    const Runner::Step step = runner_.Proceed(job, now_);
    if (step.what == Runner::Step::What::kFinishes) {
      state_.Finish(job, now_);
    } else if (step.what != Runner::Step::What::kGoesOn) {
      state_.Withdraw(job, now_);
    }
    if (step.what == Runner::Step::What::kPauses) {
      sleepers_.emplace(now_ + step.pause, job);
    }
  }

  // For a job that the scheduler has put back in line.
  void Stop(JobId job, Runner::Cut cut) {
    if (runner_.Stop(job, cut, now_)) {
      CountWaiting(job, 1);
      return;
    }
    replayed_.unrun.push_back({job, "its nodes fail too often for it ever to save its work"});
    state_.Withdraw(job, now_);
    runner_.Forget(job, false);
  }

  // Puts every job on the node back in line, and counts them.
  std::int64_t Empty(std::uint32_t node, Runner::Cut cut) {
    std::set<JobId> jobs;
    for (const scheduling::Resident resident : state_.ResidentsOf(node)) {
      jobs.insert(resident.job);
    }
    for (const JobId job : state_.elastic()) {
      if (std::ranges::count(state_.job(job).seats, node, &placement::Seat::node) > 0) {
        jobs.insert(job);
      }
    }
    for (const JobId job : jobs) {
      state_.Requeue(job, now_);
      Stop(job, cut);
    }
    return std::ssize(jobs);
  }

  void LoseNode(const Disruption& event) {
    const bool spot = event.what == What::kInterrupt;
    const Name name = site_.frame.nodes[event.subject].name;
    replayed_.history.outages.push_back({.node = name, .span = {event.time, event.until}, .powered_off = spot});
    ++(spot ? replayed_.incidents.spot_interruptions : replayed_.incidents.node_failures);
    replayed_.incidents.runs_lost +=
        Empty(event.subject, spot && NoticeSuffices(scenario_) ? Runner::Cut::kSaved : Runner::Cut::kFailed);
  }

  void Disrupt(const Disruption& event) {
    if (event.what == What::kReserve) {
      const Reservation& reservation = site_.frame.reservations[event.subject];
      for (const std::uint32_t node : site_.reserved_nodes[event.subject]) {
        state_.Reserve(node, reservation.span, static_cast<std::uint32_t>(reservation.name));
      }
      return;
    }
    if (event.what == What::kClear) {
      Empty(event.subject, Runner::Cut::kCleared);
      return;
    }
    closures_[event.subject] += event.what == What::kOpen ? -1 : 1;
    state_.SetOpen(event.subject, closures_[event.subject] == 0);
    if (event.what == What::kFail || event.what == What::kInterrupt) {
      LoseNode(event);
    }
  }

  void Carry(const scheduling::Decisions& decisions) {
    const auto lines = std::ssize(decisions.refusals);
    next_cycle_ = lines > kFreeLines ? now_ + lines * kTimePerLine : now_;
    review_ = std::max(decisions.review, next_cycle_);
    for (const scheduling::Stop& stop : decisions.stops) {
      ++replayed_.incidents.stops[static_cast<std::size_t>(stop.cause)];
      Stop(stop.job, state_.RequestOf(stop.job).checkpoint_cost ? Runner::Cut::kSaved : Runner::Cut::kRequeued);
    }
    for (const JobId job : decisions.resizes) {
      runner_.Resize(job, state_.job(job).seats, now_);
    }
    for (const JobId job : decisions.starts) {
      runner_.Start(job, state_.job(job).seats, now_);
      CountWaiting(job, -1);
    }
  }

  const Workload& workload_;
  const Site& site_;
  const Scenario& scenario_;
  const Rules& rules_;
  const ReplayOptions& options_;
  Notes& notes_;
  Replayed replayed_;
  placement::Fleet fleet_;  // As it is before any job.
  Shaper shaper_;
  scheduling::State state_;
  Disruptions disruptions_;
  Runner runner_;
  std::vector<int> closures_;  // By node.
  std::priority_queue<std::pair<Time, JobId>, std::vector<std::pair<Time, JobId>>, std::greater<>> sleepers_;
  JobId next_task_ = 0;
  Time now_;
  Time review_ = kDistantFuture;
  Time next_cycle_ = kDistantPast;
  std::int64_t waiting_gpu_jobs_ = 0;
  Duration waited_{};
};

}  // namespace

Result<Replayed> Replay(const Workload& workload, const Site& site, const Scenario& scenario,
                        const ReplayOptions& options, Notes& notes) {
  const Rules rules = UNIDLE_TRY(Rules::Make(workload, site, scenario, notes));
  return Loop(workload, site, scenario, rules, options, notes).Run();
}

}  // namespace unidle::replay
