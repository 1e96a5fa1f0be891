#include "replay/demo_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "scheduling/decide.h"

namespace unidle::demo {
namespace {

using std::chrono::hours;
using std::chrono::seconds;

std::vector<Fault> MakeFaults(const Cluster& cluster, Random& random) {
  std::vector<Fault> faults;
  const auto after = [&](double low_hours, double high_hours) {
    return seconds{static_cast<int>(3600 * random.Between(low_hours, high_hours))};
  };
  const auto nodes = static_cast<int>(cluster.machines.size());
  for (Time at = cluster.period.from + after(40, 120); at < cluster.period.to;
       at = faults.back().span.to + after(90, 170)) {
    faults.push_back({nodes / 3,
                      {at, at + after(6, 16)},
                      faults.size() % 3 == 2 ? "NHC: uncorrectable ECC errors" : "Xid 79: GPU has fallen off the bus"});
  }
  const Time once = cluster.period.from + std::chrono::floor<seconds>(cluster.period.length() * 3 / 5);
  if (nodes > 1) {
    faults.push_back({nodes - 1, {once, once + after(3, 8)}, "Not responding"});
  }
  return faults;
}

scheduling::State EmptyState(const Cluster& cluster) {
  std::vector<placement::MachineSpec> specs;
  specs.reserve(cluster.machines.size());
  for (const Machine& machine : cluster.machines) {
    specs.push_back({.millicpus = kCpusPerNode * 1000, .gpus = machine.gpus, .kind = machine.research ? 1U : 0U});
  }
  placement::Fleet fleet(std::move(specs));
  for (std::uint32_t kind = 0; kind < fleet.kinds().size(); ++kind) {
    fleet.Reach({kind});
  }
  return {std::move(fleet), {.order = scheduling::Order::kBackfill, .placement = placement::Policy::kSpread}};
}

// Runs the jobs under the real scheduler. Unlike a replay, it ends a job for good when its node fails.
class Player {
 public:
  explicit Player(Cluster& cluster) : cluster_(cluster), state_(EmptyState(cluster)) {
    for (scheduling::JobId id = 0; id < cluster.jobs.size(); ++id) {
      events_.emplace(cluster.jobs[id].submit, Event::kSubmit, id);
    }
    for (const Fault& fault : cluster.faults) {
      events_.emplace(fault.span.from, Event::kFault, fault.node);
      events_.emplace(fault.span.to, Event::kRepair, fault.node);
    }
  }

  void Run() {
    while (!events_.empty() && std::get<Time>(*events_.begin()) < cluster_.period.to) {
      const auto [now, event, subject] = events_.extract(events_.begin()).value();
      Handle(event, subject, now);
      if (events_.empty() || std::get<Time>(*events_.begin()) > now) {
        for (const scheduling::JobId id : Decide(state_, now).starts) {
          Start(id, now);
        }
      }
    }
  }

 private:
  enum class Event : std::uint8_t { kEnd, kRepair, kFault, kSubmit };

  void Handle(Event event, std::uint32_t subject, Time now) {
    if (event == Event::kSubmit) {
      Submit(subject, now);
    } else if (event != Event::kEnd) {
      state_.SetOpen(subject, event == Event::kRepair);
    } else if (!cluster_.jobs[subject].end) {
      const Job& job = cluster_.jobs[subject];
      const bool cancelled = job.habit == Habit::kHangs || job.habit == Habit::kNotebook;
      const char* state = job.habit == Habit::kCrashes ? "FAILED" : "COMPLETED";
      End(subject, cancelled ? "CANCELLED by " + std::to_string(5000 + job.user) : state, now);
    }
    while (event == Event::kFault && !state_.ResidentsOf(subject).empty()) {
      End(state_.ResidentsOf(subject)[0].job, "NODE_FAIL", now);
    }
  }

  void Submit(scheduling::JobId id, Time now) {
    const Job& job = cluster_.jobs[id];
    const bool divided = state_.fleet().kinds().size() > 1;
    const placement::Need need{.millicpus = job.cpus * 1000,
                               .gpus = job.gpus,
                               .milli = job.gpus > 0 ? placement::kWhole : 0,
                               .reach = divided ? (job.research ? 2U : 1U) : placement::kEverywhere};
    const placement::Gang gang{std::vector(static_cast<std::size_t>(job.nodes), need), true};
    state_.Submit(id, state_.Describe({.gang = state_.Describe(gang), .limit = job.limit}), now);
  }

  void Start(scheduling::JobId id, Time now) {
    Job& job = cluster_.jobs[id];
    for (const placement::Seat& seat : state_.job(id).seats) {
      job.hosts.push_back(static_cast<int>(seat.node));
      for (const int card : seat.cards) {
        job.cards.emplace_back(seat.node, card);
      }
    }
    std::ranges::sort(job.hosts);
    std::ranges::sort(job.cards);
    job.start = now;
    job.state = "RUNNING";
    events_.emplace(now + job.length, Event::kEnd, id);
  }

  void End(scheduling::JobId id, std::string state, Time now) {
    cluster_.jobs[id].end = now;
    cluster_.jobs[id].state = std::move(state);
    state_.Finish(id, now);
  }

  Cluster& cluster_;
  scheduling::State state_;
  std::multiset<std::tuple<Time, Event, std::uint32_t>> events_;
};

}  // namespace

Cluster MakeCluster(int gpus, int days, std::uint64_t seed) {
  const Time start = std::chrono::sys_days(std::chrono::year{2026} / 6 / 1);
  Cluster cluster{.period = {start, start + std::chrono::days{days}}};
  const int research_gpus = gpus / 32 * 8;
  for (int left = gpus; left > 0; left -= 8) {
    const bool research = gpus - left < research_gpus;
    cluster.machines.push_back({fmt::format("gpu{:03}", cluster.machines.size() + 1), std::min(left, 8), research});
  }
  Random random(seed);
  cluster.faults = MakeFaults(cluster, random);
  // Work begins three days early, so that the period opens on a cluster that is already in use.
  cluster.jobs =
      MakeJobs({start - std::chrono::days{3}, cluster.period.to}, gpus - research_gpus, research_gpus, random);
  Player(cluster).Run();
  std::erase_if(cluster.jobs, [&](const Job& job) { return job.end && *job.end <= start; });
  return cluster;
}

}  // namespace unidle::demo
