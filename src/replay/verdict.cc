#include "replay/verdict.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/escape.h"
#include "replay/idle_levers.h"
#include "replay/nodes.h"
#include "replay/rules.h"

namespace unidle::replay {
namespace {

constexpr double kCloseSeconds = 300;

using Samples = std::vector<std::pair<double, double>>;

std::optional<double> Correlation(const std::map<std::int64_t, std::pair<Mean, Mean>>& days) {
  constexpr std::size_t kLeastDays = 3;
  const auto count = static_cast<double>(days.size());
  double x = 0;
  double y = 0;
  for (const auto& [day, means] : days) {
    x += means.first.value().value_or(0) / count;
    y += means.second.value().value_or(0) / count;
  }
  double xx = 0;
  double yy = 0;
  double xy = 0;
  for (const auto& [day, means] : days) {
    const double dx = means.first.value().value_or(0) - x;
    const double dy = means.second.value().value_or(0) - y;
    xx += dx * dx;
    yy += dy * dy;
    xy += dx * dy;
  }
  return days.size() >= kLeastDays && xx > 1e-6 && yy > 1e-6 ? std::optional(xy / std::sqrt(xx * yy)) : std::nullopt;
}

std::optional<Fidelity> CompareWaits(const Workload& workload, const Replayed& replayed) {
  Samples recorded;
  Samples again;
  std::map<std::int64_t, std::pair<Mean, Mean>> days;
  double close = 0;
  for (std::size_t i = 0; i < workload.tasks.size(); ++i) {
    const Task& task = workload.tasks[i];
    const Run& run = workload.RunOf(task);
    if (run.gpus == 0 || !run.eligible || run.start_assumed || task.arrival < workload.window.from) {
      continue;
    }
    const double then = recorded.emplace_back(Seconds(*run.start - task.arrival), ToGpus(run.gpus)).first;
    if (!replayed.fates[i].first_start) {
      continue;
    }
    const double now =
        again.emplace_back(Seconds(*replayed.fates[i].first_start - task.arrival), ToGpus(run.gpus)).first;
    close += std::abs(now - then) <= std::max(kCloseSeconds, then / 4) ? 1 : 0;
    auto& [recorded_day, replayed_day] = days[(task.arrival - workload.window.from) / std::chrono::days{1}];
    recorded_day.Add(then, 1);
    replayed_day.Add(now, 1);
  }
  if (again.empty()) {
    return std::nullopt;
  }
  const double share = close / static_cast<double>(recorded.size());
  return Fidelity{Delays::Of(std::move(recorded)), Delays::Of(std::move(again)), share, Correlation(days)};
}

void AddFates(const Workload& workload, const Replayed& replayed, Verdict& verdict) {
  constexpr std::array kSizes = {"1 GPU or less", "2 to 8 GPUs", "9 to 64 GPUs", "over 64 GPUs"};
  Samples all;
  std::array<Samples, kSizes.size()> by_size;
  std::map<Name, Samples> by_partition;
  Mean cpu_jobs;
  for (std::size_t i = 0; i < workload.tasks.size(); ++i) {
    const Run& run = workload.RunOf(workload.tasks[i]);
    const Fate& fate = replayed.fates[i];
    if (fate.finish && run.gpus == 0) {
      cpu_jobs.Add(Seconds(fate.delay), 1);
    } else if (fate.finish) {
      const auto& sample = all.emplace_back(Seconds(fate.delay), ToGpus(run.gpus));
      const auto size = std::ranges::count_if(std::array{1, 8, 64}, [&](int edge) { return run.gpus > edge * kGpu; });
      by_size[static_cast<std::size_t>(size)].push_back(sample);
      by_partition[run.partition].push_back(sample);
      verdict.done_in_window += *fate.finish <= workload.window.to ? 1 : 0;
      verdict.last_finish = std::max(verdict.last_finish, *fate.finish);
    }
  }
  verdict.delays = Delays::Of(std::move(all));
  verdict.cpu_job_delay_s = cpu_jobs.value();
  for (std::size_t i = 0; i < kSizes.size(); ++i) {
    if (!by_size[i].empty()) {
      verdict.by_size.emplace_back(kSizes[i], Delays::Of(std::move(by_size[i])));
    }
  }
  for (auto& [partition, samples] : by_partition) {
    if (partition != Name::kNone) {
      verdict.by_partition.emplace_back(workload.history->Text(partition), Delays::Of(std::move(samples)));
    }
  }
  std::ranges::sort(verdict.by_partition, {}, &std::pair<std::string, Delays>::first);
  for (const Unrun& unrun : replayed.unrun) {
    const Run& run = workload.RunOf(workload.tasks[unrun.task]);
    verdict.unrun.push_back({DisplayId(run), ToGpus(run.gpus), unrun.cause});
  }
}

void AddLedger(const Workload& workload, const Site& site, const PriceList& prices, Replayed& replayed,
               Verdict& verdict) {
  Notes unheard;
  Ledger ledger = BuildLedger(replayed.history, Bins(workload.window), std::move(replayed.usage), {}, prices, unheard);
  verdict.ledger = ledger.total;
  verdict.prices_assumed = ledger.prices_assumed();
  verdict.timeline = std::move(ledger.timeline);
  for (const Group& group : ledger.By(Dimension::kNode)) {
    const auto node = site.frame.FindNode(site.frame.names->Find(group.name));
    if (node && site.IsSpot(*node)) {
      verdict.ledger.cost.Add(group.cost, verdict.scenario.spot_price_share.value_or(1) - 1);
    }
  }
}

Result<Verdict> JudgeUnnamed(const Workload& workload, const History& recorded, const Scenario& scenario,
                             const JudgeOptions& options) {
  Verdict verdict{.scenario = scenario, .placement = PlacementOf(workload, scenario)};
  History frame = UNIDLE_TRY(ChooseNodes(recorded, scenario, verdict.notes));
  if (options.size_for_delay) {
    Sized sized = UNIDLE_TRY(SizeForDelay(workload, frame, scenario, *options.size_for_delay));
    frame = std::move(sized.frame);
    verdict.pools = std::move(sized.pools);
  }
  if (scenario.shared_pool == false &&
      std::ranges::all_of(frame.nodes, [](const Node& n) { return n.partitions.empty(); })) {
    return InputError("pool: partitions needs to know each partition's nodes; give partition_nodes");
  }
  for (const Node& node : frame.nodes) {
    if (node.gpus > 0 && !node.lifetime.Within(workload.window).empty()) {
      ++verdict.nodes;
      verdict.gpus += ToGpus(node.gpus);
    }
  }
  const Site site = UNIDLE_TRY(MakeSite(frame, scenario, verdict.notes));
  Replayed replayed = UNIDLE_TRY(Replay(workload, site, scenario, {}, verdict.notes));
  WarnOfIdleLevers(workload, site, scenario, replayed, verdict.notes);
  verdict.incidents = replayed.incidents;
  AddFates(workload, replayed, verdict);
  if (options.compare_waits) {
    verdict.fidelity = CompareWaits(workload, replayed);
  }
  AddLedger(workload, site, options.prices, replayed, verdict);
  if (options.keep_history) {
    verdict.history = std::move(replayed.history);
  }
  verdict.scenario.savings = {};
  return verdict;
}

}  // namespace

Delays Delays::Of(Samples seconds_and_gpus) {
  Delays delays{.jobs = std::ssize(seconds_and_gpus)};
  if (seconds_and_gpus.empty()) {
    return delays;
  }
  std::ranges::sort(seconds_and_gpus);
  Mean plain;
  Mean weighted;
  for (const auto& [seconds, gpus] : seconds_and_gpus) {
    plain.Add(seconds, 1);
    weighted.Add(seconds, gpus);
  }
  delays.mean = plain.value().value_or(0);
  delays.gpu_weighted = weighted.value().value_or(0);
  for (std::size_t percent = 0; percent <= 100; ++percent) {
    const std::size_t rank = (percent * seconds_and_gpus.size() + 99) / 100;
    delays.percentiles.push_back(seconds_and_gpus[std::max<std::size_t>(rank, 1) - 1].first);
  }
  return delays;
}

bool Verdict::Covers(const Verdict& other) const {
  std::multiset<std::string_view> theirs;
  for (const NamedUnrun& job : other.unrun) {
    theirs.insert(job.job);
  }
  return std::ranges::all_of(unrun, [&](const NamedUnrun& job) { return !theirs.extract(job.job).empty(); });
}

bool Fidelity::is_fair() const {
  const auto [low, high] = std::minmax(recorded.mean, replayed.mean);
  return high <= std::max(2 * low, low + kCloseSeconds);
}

Result<Verdict> Judge(const Workload& workload, const History& recorded, const Scenario& scenario,
                      const JudgeOptions& options) {
  UNIDLE_TRY(Check(scenario));
  Result<Verdict> verdict = JudgeUnnamed(workload, recorded, scenario, options);
  if (!verdict) {
    verdict.error().message = "scenario " + Quoted(scenario.name) + ": " + verdict.error().message;
  }
  return verdict;
}

}  // namespace unidle::replay
