#include "replay/sizing.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/input_limits.h"
#include "base/text.h"
#include "ledger/eligibility.h"
#include "replay/nodes.h"

namespace unidle::replay {
namespace {

constexpr std::size_t kMostPools = 1000;

struct Pool {
  std::set<std::string> partitions;  // Empty for the whole cluster.
  std::vector<Node> nodes;           // With GPUs.
};

std::set<std::string> PartitionsOf(const Run& run, const History& history) {
  const std::vector<std::string_view> names = Split(history.Text(run.partition), ',');
  return {names.begin(), names.end()};
}

bool Meet(const std::set<std::string>& a, const std::set<std::string>& b) {
  return std::ranges::any_of(a, [&](const std::string& name) { return b.contains(name); });
}

// Partitions that share a node or a job are one pool.
void Link(std::set<std::string> partitions, std::vector<Pool>& pools) {
  std::erase_if(pools, [&](const Pool& pool) {
    const bool meets = Meet(pool.partitions, partitions);
    if (meets) {
      partitions.insert(pool.partitions.begin(), pool.partitions.end());
    }
    return meets;
  });
  pools.push_back({std::move(partitions)});
}

std::vector<Pool> PoolsOf(const Workload& workload, const History& frame, bool shared) {
  Pool whole;
  std::ranges::copy_if(frame.nodes, std::back_inserter(whole.nodes), [](const Node& node) { return node.gpus > 0; });
  const auto undivided = std::ranges::count_if(whole.nodes, [](const Node& node) { return node.partitions.empty(); });
  std::set<std::set<std::string>> links;
  const auto names_of = [&](const Node& node) {
    std::set<std::string> names;
    std::ranges::transform(node.partitions, std::inserter(names, names.end()), [&](Name n) { return frame.Text(n); });
    return names;
  };
  std::set<Name> seen;
  for (const Task& task : workload.tasks) {
    if (const Run& run = workload.RunOf(task); run.gpus > 0 && seen.insert(run.partition).second) {
      links.insert(PartitionsOf(run, frame));
    }
  }
  if (shared || seen.contains(Name::kNone) || seen.size() > kMostPools ||
      (undivided > 0 && undivided < std::ssize(whole.nodes))) {
    return {whole};
  }
  for (const Node& node : undivided > 0 ? std::span<const Node>() : whole.nodes) {
    links.insert(names_of(node));
  }
  std::vector<Pool> pools;
  for (const std::set<std::string>& link : links) {
    Link(link, pools);
  }
  for (Pool& pool : pools) {
    std::ranges::copy_if(whole.nodes, std::back_inserter(pool.nodes),
                         [&](const Node& node) { return undivided > 0 || Meet(names_of(node), pool.partitions); });
  }
  std::erase_if(pools, [](const Pool& pool) { return pool.nodes.empty(); });
  std::ranges::sort(pools, {}, &Pool::partitions);
  return pools.size() > 1 ? pools : std::vector{whole};
}

// Takes one node of each sort, and then always of the sort that is furthest behind its share. Where the pool has no
// more of a sort, or shares its nodes with other pools, new ones are made.
std::vector<Node> Pick(const Pool& pool, std::size_t count, History& frame) {
  std::map<std::tuple<GpuUnits, std::optional<double>, std::optional<double>, std::string>, std::vector<const Node*>>
      sorts;
  for (const Node& node : pool.nodes) {
    sorts[{-node.gpus, node.cpus, node.memory_mib, DescribeOffer(node, frame)}].push_back(&node);
  }
  std::vector<std::pair<std::size_t, std::vector<const Node*>>> taken;
  taken.reserve(sorts.size());
  for (const auto& [key, members] : sorts) {
    taken.emplace_back(0, members);
  }
  std::vector<Node> nodes;
  while (nodes.size() < count) {
    auto& [had, members] = *std::ranges::min_element(taken, {}, [](const auto& sort) {
      return static_cast<double>(sort.first) / static_cast<double>(sort.second.size());
    });
    Node& node = nodes.emplace_back(*members[had % members.size()]);
    const bool borrowed = !pool.partitions.empty() && node.partitions.empty();
    if (had++ >= members.size() || borrowed) {
      node.name = frame.names->Intern(
          fmt::format("({} {})", pool.partitions.empty() ? "new" : *pool.partitions.begin(), nodes.size()));
      node.lifetime = kAlways;
    }
    for (const std::string& partition : borrowed ? pool.partitions : std::set<std::string>()) {
      node.partitions.push_back(frame.names->Intern(partition));
    }
  }
  return nodes;
}

class Search {
 public:
  Search(const Workload& workload, const Pool& pool, History& frame, Scenario scenario, Duration target)
      : workload_(workload), pool_(pool), frame_(frame), scenario_(std::move(scenario)), target_(target) {
    std::erase_if(workload_.tasks, [&](const Task& task) {
      const Run& run = workload.RunOf(task);
      return !pool.partitions.empty() && !Meet(PartitionsOf(run, frame), pool.partitions);
    });
    for (const Task& task : workload_.tasks) {
      const Run& run = workload.RunOf(task);
      gpu_jobs_ += run.gpus > 0 ? 1 : 0;
      gpu_hours_ += ToGpus(run.gpus) * Hours(task.length);
      largest_ = std::max(largest_, run.gpus);
    }
  }

  Result<std::size_t> Fewest() {
    if (gpu_jobs_ == 0) {
      return 0;
    }
    GpuUnits gpus = 0;
    for (const Node& node : pool_.nodes) {
      gpus += node.gpus;
    }
    const double each = ToGpus(gpus) / static_cast<double>(pool_.nodes.size());
    const double mean_load = gpu_hours_ / std::max(Hours(workload_.window.length()), 1e-3);
    const auto most = static_cast<std::size_t>(std::min<double>(limits::kNodes, limits::kDevices / std::ceil(each)));
    // With this many nodes, every job that the pool's sorts of node can hold at all is run.
    auto enough = std::min(most, static_cast<std::size_t>(std::max(2 * mean_load, 2 * ToGpus(largest_)) / each) + 1);
    double promised = 0;
    for (const QueueRule& queue : scenario_.queues) {
      promised += queue.quota.value_or(0);
    }
    const std::size_t generous =
        std::min(most, std::max({enough, pool_.nodes.size(), NodesFor(largest_), NodesFor(ToUnits(promised)),
                                 static_cast<std::size_t>(scenario_.spot_nodes.value_or(0))}));
    unrunnable_ = UNIDLE_TRY(ReplayOn(generous, Duration::max())).unrun.size();
    std::size_t too_few = 0;
    while (!UNIDLE_TRY(Suffices(enough))) {
      if (enough == most || enough > static_cast<std::size_t>(gpu_jobs_) * generous) {
        return InputError("no number of nodes brings the mean delay down to " + FormatDuration(target_));
      }
      too_few = std::exchange(enough, std::min(2 * enough, most));
    }
    while (enough - too_few > 1) {
      const std::size_t middle = (enough + too_few) / 2;
      (UNIDLE_TRY(Suffices(middle)) ? enough : too_few) = middle;
    }
    return enough;
  }

 private:
  [[nodiscard]] std::size_t NodesFor(GpuUnits gpus) const {
    const GpuUnits smallest = std::ranges::min(pool_.nodes, {}, &Node::gpus).gpus;
    return static_cast<std::size_t>((gpus + smallest - 1) / smallest);
  }

  Result<Replayed> ReplayOn(std::size_t count, Duration most_waiting) {
    std::vector<Node> nodes = Pick(pool_, count, frame_);
    std::ranges::copy_if(frame_.nodes, std::back_inserter(nodes), [](const Node& node) { return node.gpus == 0; });
    Notes unheard;
    const Site site = UNIDLE_TRY(MakeSite(WithNodes(frame_, std::move(nodes)), scenario_, unheard));
    return Replay(workload_, site, scenario_, {.record = false, .most_waiting = most_waiting}, unheard);
  }

  Result<bool> Suffices(std::size_t count) {
    // A scenario that is contradictory on so few nodes, as by its quotas, needs more of them.
    const Result<Replayed> replayed = ReplayOn(count, target_ * gpu_jobs_);
    if (!replayed || replayed->cut_short || replayed->unrun.size() > unrunnable_) {
      return false;
    }
    Duration delay{};
    std::int64_t jobs = 0;
    for (std::size_t i = 0; i < workload_.tasks.size(); ++i) {
      if (replayed->fates[i].finish && workload_.RunOf(workload_.tasks[i]).gpus > 0) {
        delay += replayed->fates[i].delay;
        ++jobs;
      }
    }
    return delay <= target_ * jobs;
  }

  Workload workload_;
  const Pool& pool_;
  History& frame_;
  Scenario scenario_;
  Duration target_;
  std::int64_t gpu_jobs_ = 0;
  double gpu_hours_ = 0;
  GpuUnits largest_ = 0;
  std::size_t unrunnable_ = 0;
};

}  // namespace

bool HasPools(const Workload& workload, const History& frame) { return PoolsOf(workload, frame, false).size() > 1; }

Result<Sized> SizeForDelay(const Workload& workload, const History& frame, const Scenario& scenario, Duration target) {
  History named = WithNodes(frame, frame.nodes);
  std::vector<Node> nodes;
  std::vector<PoolSize> sizes;
  for (const Pool& pool : PoolsOf(workload, frame, scenario.shared_pool == true)) {
    if (pool.nodes.empty()) {
      return InputError("no node with a GPU is left");
    }
    const std::size_t count = UNIDLE_TRY(Search(workload, pool, named, scenario, target).Fewest());
    PoolSize& size = sizes.emplace_back(Join({pool.partitions.begin(), pool.partitions.end()}, "+"), count);
    for (Node& node : Pick(pool, count, named)) {
      size.gpus += ToGpus(node.gpus);
      nodes.push_back(std::move(node));
    }
  }
  std::ranges::copy_if(frame.nodes, std::back_inserter(nodes), [](const Node& node) { return node.gpus == 0; });
  return Sized{WithNodes(named, std::move(nodes)), std::move(sizes)};
}

}  // namespace unidle::replay
