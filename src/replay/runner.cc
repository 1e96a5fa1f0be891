#include "replay/runner.h"

#include <algorithm>

#include "model/checkpointing.h"

namespace unidle::replay {
namespace {

constexpr int kMostFruitlessRuns = 100;
// With this many failures expected before it can save its work, one run in 22,000 gets that far.
constexpr double kHopelessFailures = 10;

std::size_t DatasetsIn(const Scenario& scenario) {
  return static_cast<std::size_t>(
      std::min(scenario.cache_gb.value_or(0) / scenario.dataset_gb.value_or(1) + 1e-9, 1e9));
}

}  // namespace

Runner::Runner(const Workload& workload, const Scenario& scenario, const Disruptions& disruptions, bool record,
               Replayed& replayed)
    : workload_(workload),
      scenario_(scenario),
      disruptions_(disruptions),
      replayed_(replayed),
      clocks_(scenario, workload.tasks.size(), workload.tasks.front().arrival),
      cache_(DatasetsIn(scenario)) {
  if (record) {
    recorder_.emplace(workload, replayed);
  }
}

// A job with no name or user has a dataset, or is a service, of its own.
std::uint64_t Runner::DatasetOf(JobId id) const {
  const std::uint32_t family = workload_.tasks[id].family;
  return family != 0 ? family : (std::uint64_t{1} << 32U) + id;
}

Duration Runner::GoalOf(const Job& job) {
  return job.next_pause < job.course.pauses.size() ? job.course.pauses[job.next_pause].from : job.course.work;
}

Rules::Flows Runner::Admit(JobId id, Course course, const Shaped& shaped) {
  const Task& task = workload_.tasks[id];
  const double gpus = ToGpus(course.gpus);
  Job& job = jobs_[id] = {.course = std::move(course),
                          .footprint = shaped.footprint,
                          .full_milli = shaped.gang.gpu_milli(),
                          .eligible = task.arrival};
  if (IsBatch(workload_.RunOf(task))) {
    job.flows.storage = gpus * scenario_.storage.per_gpu.value_or(0);
  }
  if (shaped.gang.apart && shaped.gang.members.size() > 1) {
    job.flows.network = gpus * scenario_.network.per_gpu.value_or(0);
  }
  replayed_.incidents.shared_jobs += job.footprint ? 1 : 0;
  // Bandwidth is reserved when the job is submitted, so the cache helps only if it has the data by then.
  if (scenario_.storage.reserved && cache_.Has(DatasetOf(id))) {
    job.flows.storage = 0;
  }
  return job.flows;
}

double Runner::SpeedOf(JobId id) const {
  const Job& job = jobs_.at(id);
  const placement::Seat& seat = job.seats[0];
  if (job.footprint) {
    Footprint others;
    for (const JobId tenant : tenants_.at({seat.node, seat.cards[0]})) {
      const Footprint theirs = tenant == id ? Footprint() : *jobs_.at(tenant).footprint;
      others = {others.kernel + theirs.kernel, others.sm + theirs.sm};
    }
    return 1 / Stretch(scenario_.sharing, seat.need, *job.footprint, others);
  }
  std::int64_t milli = 0;
  for (const placement::Seat& held : job.seats) {
    milli += held.need.gpu_milli();
  }
  return job.full_milli == 0 ? 1 : static_cast<double>(milli) / static_cast<double>(job.full_milli);
}

void Runner::ChangeTenants(JobId id, bool joins) {
  const Job& job = jobs_.at(id);
  if (!job.footprint) {
    return;
  }
  std::set<JobId>& tenants = tenants_[{job.seats[0].node, job.seats[0].cards[0]}];
  if (joins) {
    tenants.insert(id);
  } else {
    tenants.erase(id);
  }
  for (const JobId tenant : tenants) {
    if (tenant != id) {
      clocks_.SetSpeed(tenant, SpeedOf(tenant));
    }
  }
}

double Runner::LossRateOf(const Job& job) const {
  double rate = 0;
  for (const placement::Seat& seat : job.seats) {
    rate += disruptions_.LossRate(seat.node);
  }
  return rate;
}

bool Runner::ChangesModel(JobId id) const {
  const Node* then = RecordedNodeOf(workload_, workload_.RunOf(workload_.tasks[id]));
  const Node& now = replayed_.history.nodes[jobs_.at(id).seats[0].node];
  return then != nullptr && !now.cards.empty() &&
         std::ranges::count(then->cards, now.cards[0].model, &CardSet::model) == 0;
}

Rhythm Runner::RhythmOf(JobId id) const {
  const Job& job = jobs_.at(id);
  Rhythm rhythm{.lead = job.owed + job.cold_start, .cost = scenario_.checkpoint_cost.value_or({})};
  if (!IsBatch(workload_.RunOf(workload_.tasks[id]))) {
    return rhythm;
  }
  rhythm.interval = scenario_.checkpoint_interval.value_or({});
  if (scenario_.best_interval) {
    rhythm.interval = BestInterval(rhythm.cost, LossRateOf(job));
  }
  return rhythm;
}

void Runner::Start(JobId id, const Seats& seats, Time now) {
  Job& job = jobs_.at(id);
  Fate& fate = replayed_.fates[id];
  fate.delay += now - job.eligible;
  ++running_;
  job.seats = seats;
  if (!fate.first_start) {
    fate.first_start = now;
    job.cold_credit = job.course.cold_start;
    replayed_.incidents.model_changes += ChangesModel(id) ? 1 : 0;
  }
  job.since = now;
  job.effort = {};
  job.cold_start = job.course.cold_start;
  if (job.cold_start > Duration{}) {
    const bool has_snapshot = !started_services_.insert(DatasetOf(id)).second && scenario_.restore;
    job.cold_start = has_snapshot ? std::min(*scenario_.restore, job.cold_start) : job.cold_start;
    ++replayed_.incidents.serving_starts;
    replayed_.incidents.serving_start_time += job.cold_start;
  }
  job.rhythm = RhythmOf(id);
  Duration due = job.rhythm.EffortFor(GoalOf(job) - job.done);
  Rules::Flows flows = job.flows;
  flows.storage = cache_.Has(DatasetOf(id)) ? 0 : flows.storage;
  const Duration read_once =
      scenario_.dataset_gb && flows.storage > 0
          ? job.rhythm.lead + DurationOf(*scenario_.dataset_gb / flows.storage).value_or(due + Duration{1})
          : Duration::max();
  job.warming = read_once <= due;
  due = std::min(due, read_once);
  ChangeTenants(id, true);
  clocks_.Start(id, due, flows, SpeedOf(id));
}

void Runner::CloseStay(JobId id, bool last, Time now) {
  Job& job = jobs_.at(id);
  const Duration effort = clocks_.EffortOf(id);
  const Stay stay{job.eligible, {job.since, now}, job.rhythm.WorkDone(effort) - job.rhythm.WorkDone(job.effort), last};
  const Duration cold = std::min(effort, job.cold_start) - std::min(job.effort, job.cold_start);
  const Duration spent = effort - job.effort;
  double held = 0;
  for (const placement::Seat& seat : job.seats) {
    held += ToGpus(UnitsOf(seat, replayed_.history));
  }
  Incidents& incidents = replayed_.incidents;
  const double gpus = job.footprint ? held : ToGpus(job.course.gpus);
  incidents.allocated += held * Hours(stay.span.length());
  incidents.cold_starts += gpus * Hours(cold);
  incidents.checkpoints += gpus * Hours(spent - stay.work - cold);
  incidents.slowdown += std::max(std::min(held, gpus) * Hours(stay.span.length()) - gpus * Hours(spent), 0.0);
  incidents.allocated_for_window += job.course.window_share * held * Hours(stay.span.length());
  const Duration credit = std::min(cold, job.cold_credit);
  job.cold_credit -= credit;
  replayed_.fates[id].delay += stay.span.length() - stay.work - credit;
  if (recorder_) {
    recorder_->Add(workload_.tasks[id], job.course, stay, job.seats);
  }
  job.eligible = job.since = now;
  job.effort = effort;
}

void Runner::Resize(JobId id, const Seats& seats, Time now) {
  CloseStay(id, false, now);
  jobs_.at(id).seats = seats;
  clocks_.SetSpeed(id, SpeedOf(id));
  ++replayed_.incidents.resizes;
}

void Runner::EndRun(JobId id, bool last, Time now) {
  CloseStay(id, last, now);
  clocks_.Stop(id);
  ChangeTenants(id, false);
  --running_;
}

bool Runner::Stop(JobId id, Cut cut, Time now) {
  EndRun(id, false, now);
  Job& job = jobs_.at(id);
  const Duration done = job.rhythm.WorkDone(job.effort);
  const Duration unpaid = std::clamp(job.rhythm.lead - job.effort, Duration{}, job.owed);
  // A server or a session has no work to lose: it carries on for the rest of its time.
  const bool is_batch = IsBatch(workload_.RunOf(workload_.tasks[id]));
  const bool loses = is_batch && (cut == Cut::kFailed || cut == Cut::kRequeued);
  const Duration kept = loses ? job.rhythm.WorkSaved(job.effort) : done;
  job.done += kept;
  job.owed = cut == Cut::kSaved && is_batch ? unpaid + job.rhythm.cost : scenario_.restart_cost;
  if (cut == Cut::kCleared) {
    job.owed = unpaid;
  }
  replayed_.incidents.lost_work += ToGpus(job.course.gpus) * Hours(done - kept);
  replayed_.fates[id].delay += done - kept;
  if (cut != Cut::kFailed) {
    return true;
  }
  job.fruitless_runs = kept > Duration{} ? 0 : job.fruitless_runs + 1;
  const Duration left = GoalOf(job) - job.done;
  const Duration to_safety =
      job.rhythm.interval > Duration{} ? std::min(left, job.rhythm.interval + job.rhythm.cost) : left;
  return job.fruitless_runs < kMostFruitlessRuns && !(loses && LossRateOf(job) * Hours(to_safety) > kHopelessFailures);
}

Runner::Step Runner::Proceed(JobId id, Time now) {
  Job& job = jobs_.at(id);
  if (std::exchange(job.warming, false)) {
    cache_.Add(DatasetOf(id));
    clocks_.DropStorage(id);
    clocks_.SetDue(id, job.rhythm.EffortFor(GoalOf(job) - job.done));
    return {};
  }
  const bool pauses = job.next_pause < job.course.pauses.size();
  const Pause pause = pauses ? job.course.pauses[job.next_pause++] : Pause{job.course.work, job.course.work};
  const bool last = pause.to == job.course.work;
  EndRun(id, last, now);
  replayed_.incidents.idle_reclaims += pauses ? 1 : 0;
  if (last) {
    replayed_.fates[id].finish = now;
    jobs_.erase(id);
    return {pauses ? Step::What::kIsReclaimed : Step::What::kFinishes};
  }
  job.done = pause.to;
  job.owed = scenario_.restart_cost + (IsBatch(workload_.RunOf(workload_.tasks[id])) ? job.rhythm.cost : Duration{});
  return {Step::What::kPauses, pause.to - pause.from};
}

void Runner::Forget(JobId id, bool waits) {
  if (waits && recorder_) {
    recorder_->AddWaiting(workload_.tasks[id], jobs_.at(id).eligible);
  }
  jobs_.erase(id);
}

std::vector<Runner::JobId> Runner::Unfinished() const {
  std::vector<JobId> ids;
  ids.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) {
    ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

}  // namespace unidle::replay
