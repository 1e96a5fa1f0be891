#include "replay/demo_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <list>
#include <set>

namespace unidle::demo {
namespace {

using std::chrono::hours;
using std::chrono::seconds;

std::vector<Fault> MakeFaults(const Cluster& cluster, Dice& dice) {
  std::vector<Fault> faults;
  const auto after = [&](double low_hours, double high_hours) {
    return seconds{static_cast<int>(3600 * dice.Between(low_hours, high_hours))};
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

class Scheduler {
 public:
  explicit Scheduler(Cluster& cluster) : cluster_(cluster), free_cpus_(cluster.machines.size(), kCpusPerNode) {
    for (const Machine& machine : cluster.machines) {
      std::set<int>& free = free_gpus_.emplace_back();
      for (int index = 0; index < machine.gpus; ++index) {
        free.insert(index);
      }
    }
    for (const Job& job : cluster.jobs) {
      moments_.insert(job.submit);
    }
    for (const Fault& fault : cluster.faults) {
      moments_.insert({fault.span.from, fault.span.to});
    }
  }

  void Run() {
    auto next = cluster_.jobs.begin();
    for (auto moment = moments_.begin(); moment != moments_.end() && *moment < cluster_.period.to; ++moment) {
      now_ = *moment;
      running_.remove_if([&](Job* job) { return Finish(*job); });
      for (; next != cluster_.jobs.end() && next->submit <= now_; ++next) {
        queue_.push_back(&*next);
      }
      // A job that has waited long stops those behind it, so that large jobs do not starve.
      std::array<bool, 2> blocked{};
      queue_.remove_if([&](Job* job) {
        bool& stop = blocked[job->research ? 1 : 0];
        if (!stop && Start(*job)) {
          return true;
        }
        stop |= now_ - job->submit > hours{20};
        return false;
      });
    }
  }

 private:
  [[nodiscard]] bool IsDown(int node) const {
    return std::ranges::any_of(cluster_.faults,
                               [&](const Fault& fault) { return fault.node == node && fault.span.Contains(now_); });
  }

  bool Finish(Job& job) {
    const bool lost = std::ranges::any_of(job.hosts, [&](int node) { return IsDown(node); });
    if (!lost && *job.start + job.length > now_) {
      return false;
    }
    job.end = now_;
    job.state = job.habit == Habit::kCrashes ? "FAILED" : "COMPLETED";
    if (job.habit == Habit::kHangs || job.habit == Habit::kNotebook) {
      job.state = "CANCELLED by " + std::to_string(5000 + job.user);
    }
    if (lost) {
      job.state = "NODE_FAIL";
    }
    for (const int node : job.hosts) {
      free_cpus_[static_cast<std::size_t>(node)] += job.cpus;
    }
    for (const auto& [node, index] : job.cards) {
      free_gpus_[static_cast<std::size_t>(node)].insert(index);
    }
    return true;
  }

  bool Start(Job& job) {
    std::vector<std::size_t> fits;
    for (std::size_t node = 0; node < free_cpus_.size(); ++node) {
      const bool has_room = free_cpus_[node] >= job.cpus && std::ssize(free_gpus_[node]) >= job.gpus;
      if (has_room && cluster_.machines[node].research == job.research && !IsDown(static_cast<int>(node))) {
        fits.push_back(node);
      }
    }
    if (std::ssize(fits) < job.nodes) {
      return false;
    }
    // Half of the jobs go to the emptiest node, and the others to the first that fits.
    if (job.id % 2 == 0) {
      std::ranges::stable_sort(fits, std::greater(), [&](std::size_t node) { return free_cpus_[node]; });
    }
    fits.resize(static_cast<std::size_t>(job.nodes));
    std::ranges::sort(fits);
    for (const std::size_t node : fits) {
      job.hosts.push_back(static_cast<int>(node));
      free_cpus_[node] -= job.cpus;
      for (int i = 0; i < job.gpus; ++i) {
        job.cards.emplace_back(node, free_gpus_[node].extract(free_gpus_[node].begin()).value());
      }
    }
    job.start = now_;
    job.state = "RUNNING";
    running_.push_back(&job);
    moments_.insert(now_ + job.length);
    return true;
  }

  Cluster& cluster_;
  std::vector<int> free_cpus_;
  std::vector<std::set<int>> free_gpus_;
  std::set<Time> moments_;
  std::list<Job*> queue_;
  std::list<Job*> running_;
  Time now_;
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
  Dice dice(seed);
  cluster.faults = MakeFaults(cluster, dice);
  // Work begins three days early, so that the period opens on a cluster that is already in use.
  cluster.jobs = MakeJobs({start - std::chrono::days{3}, cluster.period.to}, gpus - research_gpus, research_gpus, dice);
  Scheduler(cluster).Run();
  std::erase_if(cluster.jobs, [&](const Job& job) { return job.end && *job.end <= start; });
  return cluster;
}

}  // namespace unidle::demo
