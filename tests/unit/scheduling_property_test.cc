#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "random_cluster.h"
#include "scheduling/decide.h"

namespace unidle::scheduling {
namespace {

using placement::kWhole;
using placement::Seat;
using std::chrono::minutes;

Config RandomConfig(Random& random) {
  Config config{.order = static_cast<Order>(random.Below(3)),
                .placement = random.Below(2) == 0 ? placement::Policy::kTightest : placement::Policy::kUnidle,
                .reservations = 1 + random.Below(3),
                .min_run = minutes{random.Below(3) * 10},
                .consolidate = random.Below(2) == 0,
                .reclaims = true,
                .caps = {{5, random.Below(2) == 0}}};
  if (random.Below(3) != 0) {
    config.queues = {{}, {0, 6000, 14'000}, {1, 2000, 9000}, {1, 4000, {}, 2}, {0, {}, {}}};
  }
  return config;
}

Request RandomRequest(Random& random, State& state) {
  const placement::Gang gang{
      std::vector(1 + random.Below(5) / 2, placement::testing::RandomNeed(random, state.fleet())),
      random.Below(2) == 0};
  Request request{.gang = state.Describe(gang),
                  .extras = random.Below(6) == 0 ? 2U : 0U,
                  .priority = static_cast<int>(random.Below(4) / 3),
                  .queue = state.queues().is_flat() ? kRootQueue : static_cast<QueueId>(2 + random.Below(3)),
                  .preemptible = random.Below(4) != 0};
  if (random.Below(3) != 0) {
    request.limit = Duration(minutes{30 + random.Below(200)});
  }
  if (request.preemptible && random.Below(4) != 0) {
    request.checkpoint_cost = Duration(minutes{1});
  }
  if (random.Below(4) == 0) {
    request.charges = {{0, 2}};
  }
  return request;
}

// Follows the decisions alone, as a controller would, and checks the state against what they say.
class Checker {
 public:
  explicit Checker(std::uint64_t seed)
      : random_(seed), state_(placement::testing::RandomFleet(random_), RandomConfig(random_)) {}

  void Run() {
    for (int step = 0; step < 120 && !::testing::Test::HasFailure(); ++step) {
      Disturb();
      Step();
    }
    for (std::uint32_t node = 0; node < state_.fleet().size(); ++node) {
      state_.SetOpen(node, true);
    }
    // Once nothing more comes, everything that was admitted gets its turn.
    for (int step = 0; step < 1000 && waiting_.size() + running_.size() > 0; ++step) {
      FinishOne();
      Step();
    }
    EXPECT_TRUE(waiting_.empty());
  }

  std::array<int, 4> stops{};

 private:
  void FinishOne() {
    if (!running_.empty()) {
      const auto job = std::next(running_.begin(), static_cast<std::ptrdiff_t>(random_.Below(running_.size())));
      state_.Finish(job->first, now_);
      running_.erase(job);
    }
  }

  void Disturb() {
    if (random_.Below(2) == 0) {
      FinishOne();
    }
    const RequestId request = state_.Describe(RandomRequest(random_, state_));
    if (!state_.WhyNever(request)) {
      state_.Submit(next_, request, now_);
      waiting_.insert(next_++);
    }
    state_.SetOpen(static_cast<std::uint32_t>(random_.Below(state_.fleet().size())), random_.Below(10) != 0);
  }

  void Step() {
    State twin = state_;
    const Decisions decisions = Decide(state_, now_);
    ASSERT_EQ(Decide(twin, now_).starts, decisions.starts);
    ASSERT_GT(decisions.review, now_);
    for (const Stop& stop : decisions.stops) {
      const Request& request = state_.RequestOf(stop.job);
      ASSERT_TRUE(request.preemptible && (request.checkpoint_cost || stop.cause <= StopCause::kReclaim));
      ASSERT_GE(now_ - running_.at(stop.job).first, state_.config().min_run);
      ASSERT_EQ(std::ranges::count(decisions.starts, stop.in_favour_of), 1);
      ASSERT_TRUE(stop.cause != StopCause::kMove || std::ranges::count(decisions.starts, stop.job) == 1);
      running_.erase(stop.job);
      waiting_.insert(stop.job);
      ++stops[static_cast<std::size_t>(stop.cause)];
    }
    for (const JobId job : decisions.resizes) {
      running_.at(job).second = state_.job(job).seats;
    }
    for (const JobId job : decisions.starts) {
      ASSERT_EQ(waiting_.erase(job), 1);
      running_[job] = {now_, state_.job(job).seats};
      ASSERT_TRUE(
          std::ranges::all_of(running_[job].second, [&](const Seat& s) { return state_.fleet().is_open(s.node); }));
    }
    CheckRefusals(decisions);
    CheckRunning();
    now_ += minutes{1 + random_.Below(40)};
  }

  void CheckRefusals(const Decisions& decisions) const {
    for (const JobId job : waiting_) {
      ASSERT_TRUE(std::ranges::any_of(decisions.refusals, [&](const Refusal& refusal) {
        return state_.job(refusal.job).request == state_.job(job).request;
      }));
    }
  }

  void CheckRunning() const {
    const std::vector<QueueSpec>& queues = state_.config().queues;
    std::vector<Seat> all;
    std::vector<std::int64_t> held(queues.size());
    std::vector<std::int64_t> held_for_good(queues.size());
    std::int64_t charged = 0;
    for (const auto& [job, run] : running_) {
      const std::vector<Seat>& seats = run.second;
      const placement::Gang& gang = state_.GangOf(job);
      const Request& request = state_.RequestOf(job);
      ASSERT_EQ(seats, state_.job(job).seats);
      ASSERT_TRUE(seats.size() >= gang.members.size() && seats.size() <= gang.members.size() + request.extras);
      for (const Seat& seat : seats) {
        ASSERT_TRUE(seat.need == gang.members[0] &&
                    (!gang.apart || std::ranges::count(seats, seat.node, &Seat::node) == 1));
        all.push_back(seat);
      }
      for (QueueId queue = request.queue; queue != kRootQueue; queue = queues[queue].parent) {
        held[queue] += std::ssize(seats) * gang.members[0].gpu_milli();
        held_for_good[queue] += request.preemptible ? 0 : gang.gpu_milli();
      }
      charged += 2 * std::ssize(request.charges);
    }
    ASSERT_EQ(placement::testing::FindExcess(state_.fleet(), all), "");
    ASSERT_LE(charged, state_.config().caps[0].amount);
    for (QueueId queue = 1; queue < queues.size(); ++queue) {
      ASSERT_EQ(held[queue], state_.queues().held(queue));
      ASSERT_LE(held[queue], queues[queue].limit.value_or(INT64_MAX));
      ASSERT_LE(held_for_good[queue], queues[queue].quota.value_or(INT64_MAX));
    }
  }

  Random random_;
  State state_;
  Time now_;
  JobId next_ = 0;
  std::set<JobId> waiting_;
  std::map<JobId, std::pair<Time, std::vector<Seat>>> running_;
};

TEST(SchedulerProperty, NothingIsOverAllocatedGangsAreWholeAndLimitsHold) {
  std::array<int, 4> stops{};
  for (std::uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Checker checker(seed);
    checker.Run();
    std::ranges::transform(stops, checker.stops, stops.begin(), std::plus());
  }
  EXPECT_GT(std::ranges::min(stops), 0);  // Every kind of stop was tried.
}

// Times are minutes, and nodes have four GPUs.
struct Plain {
  int submit = 0;
  int length = 0;
  int limit = 0;
  int nodes = 1;
  int gpus = 1;  // On each.
};

// Backfill and FIFO as a textbook has them: every minute, with no index, line or cache.
class Reference {
 public:
  Reference(const std::vector<Plain>& jobs, int nodes)
      : starts(jobs.size(), -1), promises(jobs.size(), INT32_MAX), jobs_(jobs), on_(nodes) {}

  void Run(bool backfill) {
    for (int now = 0; std::ranges::count(starts, -1) > 0; ++now) {
      for (std::vector<std::size_t>& residents : on_) {
        std::erase_if(residents, [&](std::size_t job) { return starts[job] + jobs_[job].length <= now; });
      }
      std::vector<std::pair<int, std::size_t>> kept;
      for (std::size_t job = 0; job < jobs_.size() && jobs_[job].submit <= now && (backfill || kept.empty()); ++job) {
        if (starts[job] < 0 && !Start(job, now, kept) && kept.empty()) {
          kept = Best(job, [&](std::size_t node) { return FreeAt(node, jobs_[job].gpus); });
          promises[job] = std::min(promises[job], kept.back().first);
        }
      }
    }
  }

  std::vector<int> starts;
  std::vector<int> promises;

 private:
  [[nodiscard]] int FreeBy(std::size_t node, int time) const {
    int free = 4;
    for (const std::size_t job : on_[node]) {
      free -= starts[job] + jobs_[job].limit > time ? jobs_[job].gpus : 0;
    }
    return free;
  }
  [[nodiscard]] int FreeAt(std::size_t node, int gpus) const {
    int time = -1;
    while (FreeBy(node, time) < gpus) {
      ++time;
    }
    return time;
  }
  template <typename Cost>
  [[nodiscard]] std::vector<std::pair<int, std::size_t>> Best(std::size_t job, Cost cost) const {
    std::vector<std::pair<int, std::size_t>> nodes;
    nodes.reserve(on_.size());
    for (std::size_t node = 0; node < on_.size(); ++node) {
      nodes.emplace_back(cost(node), node);
    }
    std::ranges::sort(nodes);
    nodes.resize(static_cast<std::size_t>(jobs_[job].nodes));
    return nodes;
  }
  bool Start(std::size_t job, int now, const std::vector<std::pair<int, std::size_t>>& kept) {
    const auto chosen = Best(job, [&](std::size_t node) {
      const bool in_the_way = std::ranges::count(kept, node, &std::pair<int, std::size_t>::second) > 0 &&
                              now + jobs_[job].limit > kept.back().first;
      return FreeBy(node, -1) < jobs_[job].gpus || in_the_way ? INT32_MAX : FreeBy(node, -1);
    });
    if (chosen.back().first == INT32_MAX) {
      return false;
    }
    starts[job] = now;
    for (const auto& [free, node] : chosen) {
      on_[node].push_back(job);
    }
    return true;
  }

  const std::vector<Plain>& jobs_;
  std::vector<std::vector<std::size_t>> on_;
};

// Gives up after `most_minutes`, leaving -1 for the jobs that have not started.
std::vector<int> Starts(const std::vector<Plain>& jobs, int nodes, Order order, int most_minutes) {
  State state(placement::Fleet(std::vector<placement::MachineSpec>(static_cast<std::size_t>(nodes), {.gpus = 4})),
              {.order = order, .placement = placement::Policy::kTightest});
  std::vector<int> starts(jobs.size(), -1);
  std::multimap<int, JobId> ends;
  JobId next = 0;
  for (int minute = 0; minute < most_minutes && (next < jobs.size() || state.has_waiting()); ++minute) {
    const Time now{minutes{minute}};
    for (auto [end, last] = ends.equal_range(minute); end != last; ++end) {
      state.Finish(end->second, now);
    }
    for (; next < jobs.size() && jobs[next].submit == minute; ++next) {
      const placement::Need need{.gpus = jobs[next].gpus, .milli = kWhole};
      const GangId gang = state.Describe({std::vector(static_cast<std::size_t>(jobs[next].nodes), need), true});
      state.Submit(next, state.Describe({.gang = gang, .limit = Duration(minutes{jobs[next].limit})}), now);
    }
    for (const JobId job : Decide(state, now).starts) {
      starts[job] = minute;
      ends.emplace(minute + jobs[job].length, job);
    }
  }
  return starts;
}

TEST(SchedulerProperty, FifoAndBackfillAgreeWithATextbookAndKeepTheirPromises) {
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    Random random(seed);
    const auto below = [&](int bound) { return static_cast<int>(random.Below(static_cast<std::uint64_t>(bound))); };
    const int nodes = 2 + below(4);
    std::vector<Plain> jobs(30);
    int submit = 0;
    for (Plain& job : jobs) {
      job = {submit += below(4), 1 + below(20), 0, below(4) == 0 ? 1 + below(nodes) : 1, 1 + below(4)};
      job.limit = (job.length + 9) / 10 * 10 * (1 + below(2));
    }
    for (const Order order : {Order::kFifo, Order::kBackfill}) {
      Reference reference(jobs, nodes);
      reference.Run(order == Order::kBackfill);
      const std::vector<int> starts = Starts(jobs, nodes, order, 10'000);
      ASSERT_EQ(starts, reference.starts) << seed;
      ASSERT_TRUE(std::ranges::equal(starts, reference.promises, std::less_equal())) << seed;
    }
  }
}

TEST(Scheduler, ALargeJobDoesNotStarveInAStreamOfSmallOnes) {
  constexpr int kWeek = 7 * 24 * 60;
  std::vector<Plain> jobs{{0, 50, 600}, {1, 10, 600, 2, 4}};
  for (int minute = 2; minute < kWeek; minute += 7) {
    jobs.push_back({minute, 50, 600});
  }
  for (const Order order : {Order::kFifo, Order::kBackfill, Order::kUnidle}) {
    const int start = Starts(jobs, 2, order, kWeek)[1];
    EXPECT_TRUE(start > 0 && start <= 24 * 60 + 600) << NameOf(order) << " " << start;
  }
}

}  // namespace
}  // namespace unidle::scheduling
