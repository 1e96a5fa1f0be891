#include "replay/packing.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>
#include <numeric>

#include "base/parallel.h"
#include "placement/ceiling.h"
#include "placement/placer.h"

namespace unidle::replay {
namespace {

using placement::Fleet;
using placement::kWhole;

constexpr int kMostPercent = 1000;  // Where the curve ends.
constexpr double kMostArrivals = 20e6;

double ThreadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

placement::Mix MixOf(const std::vector<PodGroup>& groups) {
  placement::Mix mix;
  for (const PodGroup& group : groups) {
    for (const placement::Need& need : group.gang.members) {
      mix.Add(need);
    }
  }
  return mix;
}

std::vector<std::uint32_t> Indexes(std::size_t count) {
  std::vector<std::uint32_t> indexes(count);
  std::iota(indexes.begin(), indexes.end(), 0);
  return indexes;
}

std::vector<std::uint32_t> Inflate(const Packing& packing, Random& random) {
  const std::vector<PodGroup>& pods = packing.problem.pods;
  std::vector<std::uint32_t> arrivals = Indexes(pods.size());
  random.Shuffle(arrivals);
  const double target = *packing.options.inflate_to * static_cast<double>(packing.gpus);
  const auto demand = [&](std::uint32_t i) { return static_cast<double>(pods[i].gang.gpu_milli()) / kWhole; };
  double asked = packing.asked_gpus;
  // The list is in random order, so dropping from its end drops at random.
  for (; asked - demand(arrivals.back()) >= target; arrivals.pop_back()) {
    asked -= demand(arrivals.back());
  }
  while (asked < target) {
    asked += demand(arrivals.emplace_back(random.Below(pods.size())));
  }
  return arrivals;
}

struct Level {
  double allocated = 0;
  double fragmented = 0;
  double records = 0;
};

// One policy under one seed.
struct Trial {
  std::map<int, Level> levels;  // Sums, by the percentage arrived.
  Level last;
  PackingResult result;
};

// Nothing ever leaves, so a node that once lacked the GPUs for a need is never looked at for it again.
class Explainer {
 public:
  placement::Shortage Why(const Fleet& fleet, const placement::Gang& gang) {
    if (gang.members.size() > 1) {
      return WhyNoRoom(fleet, gang);
    }
    const placement::Need need{
        .gpus = gang.members[0].gpus, .milli = gang.members[0].milli, .mig = gang.members[0].mig};
    const auto [entry, is_new] = hopeful_.try_emplace(need);
    if (is_new) {
      entry->second = Indexes(fleet.size());
    }
    std::erase_if(entry->second, [&](std::uint32_t node) { return !fleet[node].HasGpusFor(need); });
    return WhyNoRoom(fleet, gang, entry->second);
  }

 private:
  std::map<placement::Need, std::vector<std::uint32_t>> hopeful_;
};

void Tally(const Fleet& fleet, const PodGroup& group, Explainer& explainer, std::vector<placement::Seat>& seats,
           PackingResult& result) {
  if (seats.empty()) {
    result.refused_pods[static_cast<std::size_t>(explainer.Why(fleet, group.gang))] += std::ssize(group.names);
  }
  const auto on_other_rack = [&](const placement::Seat& seat) {
    return fleet.spec(seat.node).rack != fleet.spec(seats[0].node).rack;
  };
  result.split_gangs += std::ranges::any_of(seats, on_other_rack) ? 1 : 0;
  result.seats.push_back(std::move(seats));
}

Trial RunTrial(const Packing& packing, placement::Policy policy, std::uint64_t seed) {
  const PackingProblem& problem = packing.problem;
  const bool protocol = packing.options.inflate_to.has_value();
  Random random(seed);
  const std::vector<std::uint32_t> arrivals = protocol ? Inflate(packing, random) : Indexes(problem.pods.size());
  std::vector<std::uint32_t> order = Indexes(protocol ? problem.nodes.size() : 0);
  random.Shuffle(order);

  const double began_s = ThreadSeconds();
  Fleet fleet = problem.MakeFleet(order);
  const placement::Mix mix = MixOf(problem.mix.empty() ? problem.pods : problem.mix);
  placement::Placer placer(policy, placement::Search::kEveryNode, ~seed);
  if (!problem.mix.empty() || (protocol && !packing.options.learn)) {
    placer.rater().Tell(mix);
  }
  const placement::Fragmentation measure(fleet, mix.Commonest(placement::Fragmentation::kTypical));
  std::vector<double> lost_on(fleet.size());
  double lost = 0;
  std::uint64_t measured = 0;
  const auto capacity = static_cast<double>(packing.gpus * kWhole);
  const placement::Admit anywhere = [](std::uint32_t, const placement::Need&) { return true; };
  Trial trial;
  Explainer explainer;
  double arrived = 0;
  for (const std::uint32_t index : arrivals) {
    const PodGroup& group = problem.pods[index];
    for (const placement::Need& need : group.gang.members) {
      placer.rater().Observe(fleet, need);
    }
    std::vector<placement::Seat> seats;
    placer.Place(fleet, group.gang, anywhere, seats);
    if (!protocol) {
      Tally(fleet, group, explainer, seats, trial.result);
    }
    fleet.ForEachChangedSince(std::exchange(measured, fleet.stamp()), [&](std::uint32_t node) {
      lost -= std::exchange(lost_on[node], measure.Of(fleet[node]));
      lost += lost_on[node];
    });
    arrived += static_cast<double>(group.gang.gpu_milli());
    const auto free = static_cast<double>(fleet.FreeMilli(placement::kEverywhere));
    trial.last = {100 * (1 - free / capacity), free > 0 ? std::clamp(100 * lost / free, 0.0, 100.0) : 0, 1};
    if (const double percent = std::nearbyint(100 * arrived / capacity); percent <= kMostPercent) {
      Level& level = trial.levels[static_cast<int>(percent)];
      level = {level.allocated + trial.last.allocated, level.fragmented + trial.last.fragmented, level.records + 1};
    }
  }
  trial.result.cpu_s = ThreadSeconds() - began_s;
  return trial;
}

Spread SpreadOf(const std::vector<Level>& levels, double Level::* figure) {
  const auto count = static_cast<double>(levels.size());
  double sum = 0;
  for (const Level& level : levels) {
    sum += level.*figure / level.records;
  }
  double squares = 0;
  for (const Level& level : levels) {
    squares += std::pow(level.*figure / level.records - sum / count, 2);
  }
  return {sum / count, count > 1 ? std::optional(std::sqrt(squares / (count - 1))) : std::nullopt};
}

// A percentage that no pod landed on takes the state that the pods before it left.
Level LevelAt(const Trial& trial, int percent) {
  const auto after = trial.levels.upper_bound(percent);
  return after == trial.levels.begin() ? Level{.records = 1} : std::prev(after)->second;
}

PackingResult Combine(std::span<Trial> trials) {
  PackingResult result = std::move(trials[0].result);
  result.cpu_s = 0;
  std::vector<Level> levels;
  int reached = kMostPercent;
  for (const Trial& trial : trials) {
    levels.push_back(trial.last);
    reached = std::min(reached, trial.levels.empty() ? -1 : trial.levels.rbegin()->first);
    result.cpu_s += trial.result.cpu_s / static_cast<double>(trials.size());
  }
  result.allocated = SpreadOf(levels, &Level::allocated);
  result.fragmented = SpreadOf(levels, &Level::fragmented);
  for (int percent = 0; percent <= reached; ++percent) {
    std::ranges::transform(trials, levels.begin(), [&](const Trial& trial) { return LevelAt(trial, percent); });
    result.curve.push_back({percent, SpreadOf(levels, &Level::allocated), SpreadOf(levels, &Level::fragmented)});
  }
  return result;
}

}  // namespace

const PackingPoint* PackingResult::At(int arrived) const {
  return arrived < std::ssize(curve) ? &curve[static_cast<std::size_t>(arrived)] : nullptr;
}

Result<Packing> Pack(PackingProblem problem, const PackingOptions& options) {
  Packing packing{std::move(problem), options};
  for (const placement::MachineSpec& node : packing.problem.nodes) {
    packing.gpus += node.gpus;
  }
  std::vector<placement::Need> needs;
  for (const PodGroup& group : packing.problem.pods) {
    needs.insert(needs.end(), group.gang.members.begin(), group.gang.members.end());
    packing.asked_gpus += static_cast<double>(group.gang.gpu_milli()) / kWhole;
  }
  packing.pods = std::ssize(needs);
  if (options.inflate_to &&
      packing.asked_gpus * kMostArrivals < *options.inflate_to * static_cast<double>(packing.gpus * packing.pods)) {
    return InputError("the pods ask for so little GPU that filling the cluster would take over 20 million of them");
  }
  if (const auto ceiling = placement::Ceiling(needs)) {
    packing.ceiling = 100 * *ceiling;
  }
  std::vector<Trial> trials(options.policies.size() * options.seeds);
  InParallel(trials.size(), 8, [&](std::size_t i) {
    trials[i] = RunTrial(packing, options.policies[i / options.seeds], options.first_seed + i % options.seeds);
  });
  for (std::size_t i = 0; i < options.policies.size(); ++i) {
    packing.results.push_back(Combine(std::span(trials).subspan(i * options.seeds, options.seeds)));
    packing.results.back().policy = options.policies[i];
  }
  return packing;
}

}  // namespace unidle::replay
