#include "advice/simulation.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/parallel.h"
#include "replay/nodes.h"

namespace unidle {
namespace {

using replay::Scenario;
using replay::Verdict;

// Each replay holds a history of its own, so large ones are not run side by side.
constexpr std::size_t kTasksInFlight = 2'400'000;

Result<History> HistoryOf(Records& records, const SimulationOptions& options) {
  Assembled assembled = UNIDLE_TRY(Assemble(records, options.capacity));
  if (!assembled.history || !assembled.history->knows.jobs) {
    return InputError("a replay needs a history of jobs, and the input has none; see 'unidle audit --how-to-export'");
  }
  History& history = *assembled.history;
  if (!history.knows.capacity && history.knows.dates) {
    if (!options.size_for_delay) {
      return InputError("the input has no node list; add one, or give --nodes 90x8, --gpus N or --size-for-delay 30m");
    }
    history.pooled_gpus = 8 * kGpu;
  }
  if (!history.knows.all_users) {
    records.notes.Warn("jobs_missing",
                       "only some jobs are visible, so the replayed cluster is emptier than the real one");
  }
  return std::move(history);
}

std::vector<Scenario> ScenariosOf(const replay::Workload& workload, const SimulationOptions& options) {
  std::vector<Scenario> scenarios{options.baseline};
  scenarios.insert(scenarios.end(), options.scenarios.begin(), options.scenarios.end());
  Notes unheard;
  const Result<History> frame = ChooseNodes(*workload.history, options.baseline, unheard);
  const auto divided = [](const Node& node) { return !node.partitions.empty(); };
  if (!options.add_pooled || !frame || !(options.size_for_delay || std::ranges::any_of(frame->nodes, divided)) ||
      !HasPools(workload, *frame)) {
    return scenarios;
  }
  const bool has_backfill = std::ranges::count(options.scenarios, scheduling::Order::kBackfill, &Scenario::policy) > 0;
  for (std::size_t i = has_backfill ? 1 : 0; i <= options.scenarios.size(); ++i) {
    Scenario pooled = scenarios[i];
    pooled.name = i == 0 ? "pooled" : "pooled " + pooled.name;
    pooled.shared_pool = true;
    pooled.settings.emplace_back("pool", "shared");
    scenarios.push_back(std::move(pooled));
  }
  return scenarios;
}

// Scenarios mostly have the same warnings, which are given once.
void GatherNotes(Simulation& simulation) {
  std::map<std::string, Warning> merged;
  for (const Verdict& verdict : simulation.verdicts) {
    for (const Warning& warning : verdict.notes.warnings()) {
      Warning& known = merged.try_emplace(warning.id, warning).first->second;
      known.count = std::max(known.count, warning.count);
      std::ranges::copy_if(warning.examples, std::back_inserter(known.examples), [&](const std::string& example) {
        return std::ranges::count(known.examples, example) == 0;
      });
    }
  }
  for (const auto& [id, warning] : merged) {
    for (std::size_t i = 0; i < std::max(static_cast<std::size_t>(warning.count), warning.examples.size()); ++i) {
      simulation.notes.Warn(id, warning.message, i < warning.examples.size() ? warning.examples[i] : "");
    }
  }
}

}  // namespace

std::vector<Result<Verdict>> JudgeAll(const replay::Workload& workload, const History& recorded,
                                      const std::vector<Scenario>& scenarios, const replay::JudgeOptions& options,
                                      Progress& progress) {
  std::vector<Result<Verdict>> verdicts(scenarios.size());
  std::mutex showing;
  InParallel(scenarios.size(), std::clamp<std::size_t>(kTasksInFlight / workload.tasks.size(), 1, 8),
             [&](std::size_t i) {
               {
                 const std::lock_guard lock(showing);
                 progress.Show(fmt::format("Replaying scenario {} of {}", i + 1, scenarios.size()));
               }
               replay::JudgeOptions own = options;
               own.compare_waits &= i == 0;
               own.keep_history &= i + 1 == scenarios.size();
               verdicts[i] = Judge(workload, recorded, scenarios[i], own);
             });
  return verdicts;
}

Result<Simulation> Simulate(Records records, const SimulationOptions& options, Progress& progress) {
  History history = UNIDLE_TRY(HistoryOf(records, options));
  Simulation simulation{.currency = options.prices.currency(),
                        .size_for_delay = options.size_for_delay,
                        .notes = std::move(records.notes),
                        .synthetic = records.names->Find(kSyntheticCluster) != Name::kNone};
  simulation.window = UNIDLE_TRY(ChooseWindow(history, options.from, options.to, simulation.notes));
  const Usage usage =
      UNIDLE_TRY(MeasureUsage(history, Bins(simulation.window), [](const Run&) { return true; }, simulation.notes));
  const replay::Workload workload =
      UNIDLE_TRY(replay::MakeWorkload(history, usage, simulation.window, simulation.notes));
  simulation.jobs =
      std::ranges::count_if(workload.tasks, [&](const replay::Task& task) { return workload.RunOf(task).gpus > 0; });
  const replay::JudgeOptions judging{options.prices, options.size_for_delay, options.keep_last_history,
                                     !options.size_for_delay};
  for (Result<Verdict>& verdict : JudgeAll(workload, history, ScenariosOf(workload, options), judging, progress)) {
    simulation.verdicts.push_back(UNIDLE_TRY(std::move(verdict)));
  }
  GatherNotes(simulation);
  if (options.anonymize) {
    simulation.notes.Anonymize();
    std::map<std::string, std::size_t> numbers;
    for (Verdict& verdict : simulation.verdicts) {
      for (replay::NamedUnrun& unrun : verdict.unrun) {
        unrun.job = fmt::format("job-{}", numbers.try_emplace(unrun.job, numbers.size() + 1).first->second);
      }
    }
  }
  return simulation;
}

}  // namespace unidle
