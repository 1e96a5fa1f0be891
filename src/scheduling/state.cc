#include "scheduling/state.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "placement/shortage.h"

namespace unidle::scheduling {
namespace {

// A job that has waited n of these counts (1 + n) squared times as much.
constexpr Duration kAgeing = std::chrono::hours{6};
// A job runs at least this many times its checkpoint cost, so that stopping it wastes a bounded share of its time.
constexpr int kRunsPerCheckpoint = 2;
constexpr double kJobsInUsualWait = 1000;
constexpr double kLeastFootprint = placement::kWhole / 8.0;
constexpr std::uint64_t kRecordsPerOutlook = 64;
constexpr double kStakeOfLeaving = 1e-12;

}  // namespace

State::State(placement::Fleet fleet, Config config, Lessons lessons)
    : config_(std::move(config)),
      fleet_(std::move(fleet)),
      placer_(config_.placement, placement::Search::kShortlist),
      queues_(config_.queues, config_.half_life),
      lessons_(std::move(lessons)),
      residents_(fleet_.size()),
      reserved_(fleet_.size()) {
  for (const Cap& cap : config_.caps) {
    cap_left_.push_back(cap.amount);
  }
  double milli = 0;
  double millicpus = 1;
  for (const auto& [empty, count, open] : fleet_.builds()) {
    milli += static_cast<double>(count) * empty.free_milli();
    millicpus += empty.free_milli() > 0 ? static_cast<double>(count) * static_cast<double>(empty.millicpus()) : 0;
  }
  milli_per_millicpu_ = milli / millicpus;
}

GangId State::Describe(const placement::Gang& gang) {
  const auto [entry, is_new] = gang_ids_.try_emplace(gang, gangs_.size());
  if (is_new) {
    double footprint = 0;
    for (const placement::Need& need : gang.members) {
      footprint +=
          std::max(static_cast<double>(need.gpu_milli()), static_cast<double>(need.millicpus) * milli_per_millicpu_);
    }
    const std::int64_t milli = gang.gpu_milli() + gang.uncarded_milli;
    gangs_.push_back({gang, milli, std::max({footprint, static_cast<double>(milli), kLeastFootprint})});
  }
  return entry->second;
}

RequestId State::Describe(const Request& request) {
  const auto [entry, is_new] = request_ids_.try_emplace(request, requests_.size());
  if (is_new) {
    requests_.push_back(request);
  }
  return entry->second;
}

std::optional<Refusal> State::WhyNever(RequestId request) const {
  const Request& asked = requests_[request];
  const auto& [gang, milli, footprint] = gangs_[asked.gang];
  if (!CouldEverFit(fleet_, gang)) {
    return Refusal{.reason = Reason::kNoRoom};
  }
  if (const auto queue = queues_.PastLimit(asked.queue, milli, true)) {
    return Refusal{.reason = Reason::kQueueLimit, .subject = *queue};
  }
  if (const auto queue = queues_.PastQuota(asked.queue, milli, true); queue && config_.reclaims && !asked.preemptible) {
    return Refusal{.reason = Reason::kQueueQuota, .subject = *queue};
  }
  for (const Charge& charge : asked.charges) {
    if (charge.amount > config_.caps[charge.cap].amount) {
      return Refusal{.reason = Reason::kCap, .subject = charge.cap};
    }
  }
  return std::nullopt;
}

Lineage State::LineageOf(const Request& request) const {
  const auto size = std::bit_width(static_cast<std::uint64_t>(gangs_[request.gang].milli / placement::kWhole));
  return {static_cast<std::uint32_t>(size), request.user, request.family};
}

bool State::MayDisturb(JobId victim, std::span<const JobId> chosen) const {
  if (!guard_) {
    return true;
  }
  std::vector<JobId> others = stopped_;
  others.insert(others.end(), chosen.begin(), chosen.end());
  return guard_(victim, others);
}

// Once as a job, and once more by its size against the mean, so that neither small nor large jobs are sacrificed.
double State::WeightOf(JobId id) const {
  return 1 + static_cast<double>(MilliOf(id)) * submitted_jobs_ / std::max(submitted_milli_, 1.0);
}

Duration State::MinRunOf(JobId id) const {
  return std::max({config_.min_run, kRunsPerCheckpoint * RequestOf(id).checkpoint_cost.value_or({}), Duration{1}});
}

double State::StakeOf(JobId id, const Outlook& outlook, Time now) const {
  const double age = 1 + Hours(jobs_[id].WaitedBy(now)) / Hours(kAgeing);
  return WeightOf(id) * (RequestOf(id).checkpoint_cost ? outlook.rate : outlook.unbroken_rate) * age * age;
}

const Outlook& State::OutlookOf(Line& line) {
  if (line.outlook.rate == 0 || lessons_.run_times.records() >= line.outlook_records + kRecordsPerOutlook) {
    const JobId id = line.first();
    line.outlook = lessons_.run_times.Predict(LineageOf(id), jobs_[id].stage, RequestOf(id).limit);
    line.outlook_records = lessons_.run_times.records();
  }
  return line.outlook;
}

std::pair<Time, JobId> State::PlaceInLine(JobId id) const {
  const Job& job = jobs_[id];
  return {config_.order == Order::kUnidle ? job.since - job.waited : job.submit, id};
}

void State::Enqueue(JobId id, Time now) {
  Job& job = jobs_[id];
  job.phase = Phase::kWaiting;
  job.since = now;
  lines_[{job.request, job.stage}].jobs.insert(PlaceInLine(id));
}

void State::Dequeue(JobId id, Time now) {
  Job& job = jobs_[id];
  const auto line = lines_.find({job.request, job.stage});
  line->second.jobs.erase(PlaceInLine(id));
  line->second.next_attempt = kDistantPast;
  if (line->second.jobs.empty()) {
    lines_.erase(line);
  }
  job.waited += now - job.since;
  job.phase = Phase::kAbsent;
}

void State::Enter(JobId id, Job job) {
  jobs_.resize(std::max<std::size_t>(jobs_.size(), id + 1));
  jobs_[id] = std::move(job);
  priorities_.insert(RequestOf(id).priority);
  any_preemptible_ |= RequestOf(id).preemptible;
  submitted_jobs_ += MilliOf(id) > 0 ? 1 : 0;
  submitted_milli_ += static_cast<double>(MilliOf(id));
  queues_.Want(RequestOf(id).queue, MilliOf(id));
  for (const placement::Need& need : GangOf(id).members) {
    placer_.rater().Observe(fleet_, need);
  }
}

void State::Submit(JobId id, RequestId request, Time now, Duration served, Duration waited) {
  const auto stage = static_cast<std::uint8_t>(config_.order == Order::kUnidle ? StageOf(served) : 0);
  Enter(id, {.request = request, .stage = stage, .submit = now - waited, .served = served, .waited = waited});
  Enqueue(id, now);
}

void State::Adopt(JobId id, RequestId request, std::vector<placement::Seat> seats, Time began, Time now, int reclaims) {
  for (const placement::Seat& seat : seats) {
    fleet_.Take(seat);
  }
  Enter(id, {.request = request,
             .phase = Phase::kRunning,
             .stage = static_cast<std::uint8_t>(config_.order == Order::kUnidle ? StageOf(now - began) : 0),
             .reclaims = static_cast<std::uint8_t>(std::min(reclaims, Job::kMostReclaims)),
             .submit = began,
             .since = began,
             .seats = std::move(seats)});
  Book(id, 1, now);
  Review(id, now);
}

void State::Learn(RequestId request, Duration served, bool ended) {
  const Lineage lineage = LineageOf(requests_[request]);
  for (int stage = 0; stage < StageOf(served); ++stage) {
    lessons_.run_times.Record(lineage, stage, false);
  }
  if (ended) {
    lessons_.run_times.Record(lineage, StageOf(served), true);
  }
}

bool State::Reseat(JobId id, const placement::Admit& admit, Time now) {
  std::vector<placement::Seat> seats;
  if (fleet_.FreeMilli(GangOf(id).reach()) < GangOf(id).gpu_milli() ||
      !placer_.Place(fleet_, GangOf(id), admit, seats)) {
    return false;
  }
  Vacate(id, now);
  jobs_[id].seats = std::move(seats);
  Book(id, 1, now);
  return true;
}

void State::Book(JobId id, int sign, Time now) {
  const Request& request = RequestOf(id);
  queues_.Hold(request.queue, sign * MilliOf(id), request.preemptible, now);
  leaving_ += request.leaving ? sign : 0;
  for (const Charge& charge : request.charges) {
    cap_left_[charge.cap] -= sign * charge.amount;
  }
  if (jobs_[id].stoppable) {
    const auto entry = stoppable_by_priority_.try_emplace(request.priority).first;
    entry->second += sign;
    if (entry->second == 0) {
      stoppable_by_priority_.erase(entry);
    }
  }
  for (std::uint32_t seat = 0; seat < GangOf(id).members.size(); ++seat) {
    std::vector<Resident>& residents = residents_[jobs_[id].seats[seat].node];
    const Resident entry{id, seat};
    if (sign > 0) {
      // In order of id, so that a trial which is rolled back leaves no trace.
      residents.insert(std::ranges::upper_bound(residents, id, {}, &Resident::job), entry);
    } else {
      std::erase_if(residents, [&](Resident resident) { return resident.job == id; });
    }
  }
}

void State::BookExtra(JobId id, int sign, Time now) {
  queues_.Hold(RequestOf(id).queue, sign * GangOf(id).members.back().gpu_milli(), true, now);
}

void State::DropExtras(JobId id, Time now) {
  for (std::vector<placement::Seat>& seats = jobs_[id].seats; seats.size() > GangOf(id).members.size();
       seats.pop_back()) {
    fleet_.Give(seats.back());
    BookExtra(id, -1, now);
  }
}

void State::Vacate(JobId id, Time now) {
  DropExtras(id, now);
  Book(id, -1, now);
  for (const placement::Seat& seat : jobs_[id].seats) {
    fleet_.Give(seat);
  }
}

void State::Begin(JobId id, std::vector<placement::Seat> seats, Time now) {
  Dequeue(id, now);
  Job& job = jobs_[id];
  if (job.served == Duration{}) {
    lessons_.usual_wait_h += (Hours(job.waited) - lessons_.usual_wait_h) / kJobsInUsualWait;
  }
  job.phase = Phase::kRunning;
  job.since = now;
  job.seats = std::move(seats);
  Book(id, 1, now);
  if (RequestOf(id).extras > 0) {
    elastic_.insert(id);
  }
  Review(id, now);
}

void State::CatchUp(JobId id, Time now) {
  Job& job = jobs_[id];
  for (; config_.order == Order::kUnidle && job.stage < StageOf(job.served + (now - job.since)); ++job.stage) {
    lessons_.run_times.Record(LineageOf(id), job.stage, false);
  }
}

void State::Review(JobId id, Time now) {
  Job& job = jobs_[id];
  const Request& request = RequestOf(id);
  job.check = kDistantFuture;
  job.stake = static_cast<double>(MilliOf(id)) + 1;
  if (config_.order == Order::kUnidle) {
    CatchUp(id, now);
    const Outlook outlook = lessons_.run_times.Predict(LineageOf(id), job.stage, request.limit);
    const Time began = job.since - job.served;
    job.stake = StakeOf(id, outlook, now);
    job.expected_end = began + StageStart(job.stage) + outlook.median;
    job.check = job.stage + 1 < kStages ? began + StageStart(job.stage + 1) : kDistantFuture;
  }
  if (request.leaving) {
    job.stake = kStakeOfLeaving;
    job.expected_end = now;
  }
  if (request.preemptible && !job.stoppable) {
    const Time settled = request.leaving ? now : job.since + MinRunOf(id);
    job.stoppable = now >= settled;
    if (job.stoppable) {
      ++stoppable_by_priority_[request.priority];
    } else {
      job.check = std::min(job.check, settled);
    }
  }
  if (job.check != kDistantFuture) {
    checks_.emplace(job.check, id);
  }
  for (const placement::Seat& seat : job.seats) {
    fleet_.Touch(seat.node);
  }
}

void State::Advance(Time now) {
  stopped_.clear();
  while (!checks_.empty() && checks_.top().first <= now) {
    const auto [time, id] = checks_.top();
    checks_.pop();
    if (jobs_[id].phase == Phase::kRunning && jobs_[id].check == time) {
      Review(id, now);
    }
  }
  reservation_edges_.erase(reservation_edges_.begin(), reservation_edges_.upper_bound(now));
}

void State::EndRun(JobId id, Time now) {
  CatchUp(id, now);
  Job& job = jobs_[id];
  job.served += now - job.since;
  job.phase = Phase::kAbsent;
  job.stoppable = false;
  job.seats = std::vector<placement::Seat>();
  elastic_.erase(id);
}

void State::Withdraw(JobId id, Time now) {
  if (jobs_[id].phase == Phase::kRunning) {
    Vacate(id, now);
    EndRun(id, now);
  } else {
    Dequeue(id, now);
  }
  queues_.Want(RequestOf(id).queue, -MilliOf(id));
}

void State::Finish(JobId id, Time now) {
  Withdraw(id, now);
  if (config_.order == Order::kUnidle) {
    lessons_.run_times.Record(LineageOf(id), jobs_[id].stage, true);
  }
}

void State::Requeue(JobId id, Time now) {
  Vacate(id, now);
  EndRun(id, now);
  Enqueue(id, now);
}

void State::Reserve(std::uint32_t node, Span span, std::uint32_t reservation) {
  std::vector<Hold>& holds = reserved_[node];
  holds.insert(std::ranges::upper_bound(holds, span, {}, &Hold::span), {span, reservation});
  any_reservation_ = true;
  reservation_edges_.insert({span.from, span.to});
}

}  // namespace unidle::scheduling
