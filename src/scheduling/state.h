#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <queue>
#include <set>
#include <span>
#include <vector>

#include "placement/placer.h"
#include "scheduling/decisions.h"
#include "scheduling/queues.h"
#include "scheduling/run_times.h"

namespace unidle::scheduling {

enum class Phase : std::uint8_t { kAbsent, kWaiting, kRunning };

struct Job {
  static constexpr int kMostReclaims = 20;

  RequestId request = 0;
  Phase phase = Phase::kAbsent;
  std::uint8_t stage = 0;
  std::uint8_t reclaims = 0;  // How often it was stopped for another queue.
  bool stoppable = false;     // It can be preempted, and has had its minimum run.
  Time submit;
  Time since;         // When its phase began.
  Duration served{};  // These two count up to `since`.
  Duration waited{};
  Time check;                          // While it runs: when the next two and `stoppable` next change.
  Time expected_end;                   // By the run times learnt.
  double stake = 0;                    // What is lost for each hour that it does not run.
  std::vector<placement::Seat> seats;  // The gang's, and then its extras.

  [[nodiscard]] Duration WaitedBy(Time now) const {
    return waited + (phase == Phase::kWaiting ? now - since : Duration{});
  }
};

// Waiting jobs with one request and stage. What holds for the first holds for all, so only that one is looked at.
struct Line {
  std::set<std::pair<Time, JobId>> jobs;
  Outlook outlook;
  std::uint64_t outlook_records = 0;
  Time next_attempt = kDistantPast;  // To make room by stopping jobs of its own rank.
  Time rest_until = kDistantPast;    // After a long search for room that failed.

  [[nodiscard]] JobId first() const { return jobs.begin()->second; }
};

// A time in which a node is kept for a reservation, or for a waiting job.
struct Hold {
  Span span;
  std::uint32_t owner = 0;
};

struct Resident {
  JobId job = 0;
  std::uint32_t seat = 0;
};

// What a State has learnt, for the next one to begin with.
struct Lessons {
  RunTimes run_times;
  double usual_wait_h = 0;  // A moving mean over the jobs that started last.
};

// Whether a job may be stopped beside those others, which the same call of Decide stops.
using Guard = std::function<bool(JobId victim, std::span<const JobId> others)>;

// All that Decide looks at. It has no clock, no I/O and no randomness: the same calls give the same state.
// Times must not go backwards from one call to the next.
class State {
 public:
  State(placement::Fleet fleet, Config config, Lessons lessons = {});

  // Equal descriptions get one id.
  GangId Describe(const placement::Gang& gang);
  RequestId Describe(const Request& request);
  // Why a job could not start even on an empty cluster; nothing if it could.
  [[nodiscard]] std::optional<Refusal> WhyNever(RequestId request) const;

  // The caller numbers jobs, densely. `served` and `waited` are the time that the job has already run and waited.
  void Submit(JobId id, RequestId request, Time now, Duration served = {}, Duration waited = {});
  // A job that has run since `began`, with a seat for each member. A seat may overfill its node, though not its cards.
  // `reclaims` is as in Job.
  void Adopt(JobId id, RequestId request, std::vector<placement::Seat> seats, Time began, Time now, int reclaims = 0);
  // Learns from a job that ran before this State was made, and that ended or runs on.
  void Learn(RequestId request, Duration served, bool ended);
  // Gives a running job other seats, if there is room while it holds those that it has.
  bool Reseat(JobId id, const placement::Admit& admit, Time now);
  // Room that something other than a job holds, for nobody knows how long.
  void Occupy(const placement::Seat& seat) { fleet_.Take(seat); }
  void Release(const placement::Seat& seat) { fleet_.Give(seat); }
  // The job ended by itself, so its run time is worth learning.
  void Finish(JobId id, Time now);
  // The job is gone, whether it was waiting or running.
  void Withdraw(JobId id, Time now);
  // The job was stopped, and waits again.
  void Requeue(JobId id, Time now);
  void SetOpen(std::uint32_t node, bool open) { fleet_.SetOpen(node, open); }
  // From now on, only jobs of this reservation may start on the node if their limit reaches into the span.
  void Reserve(std::uint32_t node, Span span, std::uint32_t reservation);
  placement::ReachId Reach(const std::vector<std::uint32_t>& kinds) { return fleet_.Reach(kinds); }
  void SetGuard(Guard guard) { guard_ = std::move(guard); }
  // What the queues share, where that is not simply the cards of the open nodes.
  void SetCapacity(std::int64_t milli) { capacity_ = milli; }
  void SetUsage(QueueId queue, double milli, Time now) { queues_.SetUsage(queue, milli, now); }

  [[nodiscard]] const Lessons& lessons() const { return lessons_; }
  // Of gangs and requests. They are never forgotten.
  [[nodiscard]] std::size_t descriptions() const { return gangs_.size() + requests_.size(); }
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const placement::Fleet& fleet() const { return fleet_; }
  [[nodiscard]] const Queues& queues() const { return queues_; }
  [[nodiscard]] const Job& job(JobId id) const { return jobs_[id]; }
  [[nodiscard]] const Request& RequestOf(JobId id) const { return requests_[jobs_[id].request]; }
  [[nodiscard]] const placement::Gang& GangOf(JobId id) const { return gangs_[RequestOf(id).gang].gang; }
  [[nodiscard]] std::int64_t MilliOf(JobId id) const { return gangs_[RequestOf(id).gang].milli; }
  [[nodiscard]] bool has_waiting() const { return !lines_.empty(); }
  // One entry for each seat, with a job's side by side. Extras are not listed.
  [[nodiscard]] std::span<const Resident> ResidentsOf(std::uint32_t node) const { return residents_[node]; }
  [[nodiscard]] const placement::Seat& SeatOf(Resident resident) const {
    return jobs_[resident.job].seats[resident.seat];
  }
  // The running jobs that have extras or could use some.
  [[nodiscard]] const std::set<JobId>& elastic() const { return elastic_; }

 private:
  friend class Cycle;
  friend class Evictor;
  friend class Plan;
  friend class Trial;

  struct KnownGang {
    placement::Gang gang;
    std::int64_t milli = 0;
    double footprint = 0;  // The GPU that it takes, or that its CPUs would have fed if that is more.
  };
  using LineKey = std::pair<RequestId, int>;
  using Rankings = std::map<placement::Need, placement::Ranking>;

  [[nodiscard]] Lineage LineageOf(const Request& request) const;
  [[nodiscard]] Lineage LineageOf(JobId id) const { return LineageOf(RequestOf(id)); }
  [[nodiscard]] bool MayDisturb(JobId victim, std::span<const JobId> chosen) const;
  void Enter(JobId id, Job job);
  // How much an hour of the job's delay counts.
  [[nodiscard]] double WeightOf(JobId id) const;
  [[nodiscard]] Duration MinRunOf(JobId id) const;
  [[nodiscard]] double StakeOf(JobId id, const Outlook& outlook, Time now) const;
  const Outlook& OutlookOf(Line& line);
  [[nodiscard]] std::pair<Time, JobId> PlaceInLine(JobId id) const;
  void Enqueue(JobId id, Time now);
  void Dequeue(JobId id, Time now);

  // Brings every running job's stage and stake up to date.
  void Advance(Time now);
  void Review(JobId id, Time now);
  void CatchUp(JobId id, Time now);
  // A waiting job begins on seats that are already taken in the fleet.
  void Begin(JobId id, std::vector<placement::Seat> seats, Time now);
  // Enters or removes a running job's gang in the residents, queues and caps, and leaves the fleet alone.
  void Book(JobId id, int sign, Time now);
  void BookExtra(JobId id, int sign, Time now);
  void DropExtras(JobId id, Time now);
  void Vacate(JobId id, Time now);
  void EndRun(JobId id, Time now);

  Config config_;
  placement::Fleet fleet_;
  placement::Placer placer_;
  Queues queues_;
  Lessons lessons_;
  Guard guard_;
  std::vector<JobId> stopped_;  // In this call of Decide, trials included.
  std::optional<std::int64_t> capacity_;
  int leaving_ = 0;  // How many jobs are.
  std::vector<std::int64_t> cap_left_;
  std::vector<KnownGang> gangs_;
  std::map<placement::Gang, GangId> gang_ids_;
  std::vector<Request> requests_;
  std::map<Request, RequestId> request_ids_;
  std::vector<Job> jobs_;
  std::map<LineKey, Line> lines_;
  std::vector<std::vector<Resident>> residents_;
  std::vector<std::vector<Hold>> reserved_;  // By node.
  std::set<Time> reservation_edges_;
  std::set<JobId> elastic_;
  std::map<int, std::int64_t> stoppable_by_priority_;  // How many jobs.
  std::priority_queue<std::pair<Time, JobId>, std::vector<std::pair<Time, JobId>>, std::greater<>> checks_;
  std::set<int> priorities_;  // Of every job so far.
  bool any_preemptible_ = false;
  bool any_reservation_ = false;
  double milli_per_millicpu_ = 0;  // On the nodes with GPUs.
  double submitted_jobs_ = 0;
  double submitted_milli_ = 0;

  // Nodes by when they will have room, going by limits or by learnt times, and by what stopping jobs there would cost.
  Rankings by_limit_;
  Rankings by_expected_end_;
  placement::RankingKeys waiting_keys_;  // Of those two.
  std::array<Rankings, 3> by_loss_;      // For each Evictor::Purpose.
};

}  // namespace unidle::scheduling
