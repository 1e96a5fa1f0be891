#include "report/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "base/amounts.h"
#include "base/plural.h"
#include "base/text.h"
#include "report/wording.h"

namespace unidle::comparison {
namespace {

using replay::Incidents;
using replay::Verdict;
using scheduling::StopCause;
using Figure = std::function<std::optional<double>(const Verdict&)>;

constexpr std::size_t kNamedJobs = 3;

class Builder {
 public:
  explicit Builder(const Simulation& simulation) : simulation_(simulation) {}

  void Begin(std::string title) { blocks_.push_back({std::move(title)}); }
  void Add(std::string label, const std::function<std::string(double)>& format, const Figure& figure,
           bool always = false) {
    Row row{std::move(label)};
    for (const Verdict& verdict : simulation_.verdicts) {
      const std::optional<double> value = figure(verdict);
      row.cells.emplace_back(value, value ? format(*value) : "-");
      always |= value > 1e-6;
    }
    if (always) {
      blocks_.back().rows.push_back(std::move(row));
    }
  }
  template <typename Amount>
  void AddIncident(std::string label, Amount Incidents::* amount) {
    Add(std::move(label), FormatAmount, [&](const Verdict& v) { return static_cast<double>(v.incidents.*amount); });
  }
  std::vector<Block> Finish() {
    std::erase_if(blocks_, [](const Block& block) { return block.rows.empty(); });
    return std::move(blocks_);
  }

 private:
  const Simulation& simulation_;
  std::vector<Block> blocks_;
};

Figure Delay(const std::function<double(const replay::Delays&)>& pick) {
  return [pick](const Verdict& v) { return v.delays.jobs > 0 ? std::optional(pick(v.delays)) : std::nullopt; };
}

double Stops(const Verdict& verdict, StopCause cause) {
  return static_cast<double>(verdict.incidents.stops[static_cast<std::size_t>(cause)]);
}

void AddEvents(Builder& table) {
  table.Begin("Events, whole replay");
  table.Add("preemptions", FormatAmount, [](const Verdict& v) {
    return Stops(v, StopCause::kPriority) + Stops(v, StopCause::kReclaim) + Stops(v, StopCause::kOrder);
  });
  table.Add("jobs moved", FormatAmount, [](const Verdict& v) { return Stops(v, StopCause::kMove); });
  table.AddIncident("resizes", &Incidents::resizes);
  table.AddIncident("idle jobs reclaimed", &Incidents::idle_reclaims);
  table.AddIncident("jobs on shared GPUs", &Incidents::shared_jobs);
  table.AddIncident("jobs on another model", &Incidents::model_changes);
  table.AddIncident("node failures", &Incidents::node_failures);
  table.AddIncident("spot interruptions", &Incidents::spot_interruptions);
  table.AddIncident("runs cut off by those", &Incidents::runs_lost);
  table.Begin("GPU-hours, whole replay");
  table.AddIncident("work that was lost", &Incidents::lost_work);
  table.AddIncident("checkpoints, restarts", &Incidents::checkpoints);
  table.AddIncident("slowdown", &Incidents::slowdown);
  table.AddIncident("cold starts", &Incidents::cold_starts);
}

void AddUnrun(const Verdict& verdict, std::vector<std::string>& remarks) {
  std::map<std::string_view, std::vector<std::string>> by_cause;
  for (const replay::NamedUnrun& unrun : verdict.unrun) {
    by_cause[unrun.cause].push_back(unrun.job);
  }
  for (auto& [cause, jobs] : by_cause) {
    const std::size_t count = jobs.size();
    jobs.resize(std::min(count, kNamedJobs));
    remarks.push_back(fmt::format("Not run in {}: {} ({}{}): {}.", verdict.scenario.name, Counted(count, "job"),
                                  Join(jobs, ", "), count > jobs.size() ? ", ..." : "", cause));
  }
}

}  // namespace

std::string Length(double seconds) { return FormatDurationOf(seconds); }

std::string Scope(const Simulation& simulation) {
  return fmt::format("{} over {}, replayed", Counted(static_cast<std::size_t>(simulation.jobs), "GPU job"),
                     FormatDuration(simulation.window.length()));
}

std::string Headline(const Simulation& simulation) {
  const Verdict& baseline = simulation.verdicts[0];
  const auto figure = [&](const Verdict& v) { return simulation.size_for_delay ? v.gpus : v.delays.mean; };
  std::vector<const Verdict*> comparable;
  for (const Verdict& verdict : simulation.verdicts) {
    if (verdict.Covers(baseline)) {
      comparable.push_back(&verdict);
    }
  }
  const auto [best, worst] = std::ranges::minmax(comparable, {}, [&](const Verdict* v) { return figure(*v); });
  std::string headline = simulation.size_for_delay
                             ? fmt::format("A mean delay of {} takes {}", FormatDuration(*simulation.size_for_delay),
                                           Plural(baseline.gpus, "GPU"))
                             : "The baseline's mean delay is " + Length(baseline.delays.mean);
  for (const Verdict* other : {best, worst}) {
    if (figure(*other) == figure(baseline)) {
      continue;
    }
    // Flags name a scenario after its policy, though that may not be what changed.
    const bool keeps_policy = other->scenario.name == NameOf(baseline.scenario.policy);
    const std::string name = keeps_policy ? "the change" : other->scenario.name;
    headline += simulation.size_for_delay ? fmt::format("; {} takes {}, {} {}", name, FormatAmount(other->gpus),
                                                        FormatPercent(std::abs(1 - other->gpus / baseline.gpus)),
                                                        other == best ? "fewer" : "more")
                                          : fmt::format("; {} makes it {}", name, Length(other->delays.mean));
  }
  if (const std::size_t others = simulation.verdicts.size() - comparable.size(); others > 0) {
    headline += fmt::format(". {} more jobs unrun, and cannot be compared",
                            Counted(others, "scenario") + (others == 1 ? " leaves" : " leave"));
  }
  return baseline.delays.jobs == 0 ? "The baseline could run no job" : headline;
}

std::vector<Block> Blocks(const Simulation& simulation) {
  Builder table(simulation);
  table.Begin("");
  table.Add("GPUs", FormatAmount, [](const Verdict& v) { return v.gpus; });
  table.Add(
      "jobs done in window", FormatAmount, [](const Verdict& v) { return static_cast<double>(v.done_in_window); },
      true);
  table.Add("jobs not run", FormatAmount, [](const Verdict& v) { return static_cast<double>(v.unrun.size()); });
  table.Begin("Delay");
  table.Add("mean", Length, Delay([](const replay::Delays& d) { return d.mean; }), true);
  table.Add("GPU-weighted mean", Length, Delay([](const replay::Delays& d) { return d.gpu_weighted; }));
  table.Add("95th percentile", Length, Delay([](const replay::Delays& d) { return d.percentiles[95]; }));
  table.Add("longest", Length, Delay([](const replay::Delays& d) { return d.percentiles[100]; }));
  table.Add("mean of CPU-only jobs", Length, [](const Verdict& v) { return v.cpu_job_delay_s; });
  AddEvents(table);
  table.Begin("GPU-hours in the window");
  for (const Bucket bucket : wording::kBucketOrder) {
    table.Add(wording::Label(NameOf(bucket)), FormatAmount,
              [&](const Verdict& v) { return v.ledger.hours.buckets[bucket]; });
  }
  const auto money = [&](double amount) { return FormatMoney(amount, simulation.currency); };
  table.Begin(std::ranges::any_of(simulation.verdicts, &Verdict::prices_assumed) ? "Money, assumed prices" : "Money");
  table.Add("paid for", money, [](const Verdict& v) { return v.ledger.cost.buckets.Sum(); });
  table.Add("held by jobs", money, [](const Verdict& v) { return v.ledger.cost.allocated(); });
  table.Add("free as jobs waited", money, [](const Verdict& v) { return Verdict::Blocked(v.ledger.cost.buckets); });
  return table.Finish();
}

std::string FidelityText(const replay::Fidelity& fidelity) {
  const auto& [recorded, replayed, close, correlation] = fidelity;
  return fmt::format(
      "The baseline's waits against the recorded ones: mean {} against {}, median {} against {}, 95th percentile {} "
      "against {}. {} of jobs are within five minutes or a quarter{}.{}",
      Length(replayed.mean), Length(recorded.mean), Length(replayed.percentiles[50]), Length(recorded.percentiles[50]),
      Length(replayed.percentiles[95]), Length(recorded.percentiles[95]), FormatPercent(close),
      correlation ? fmt::format("; daily means correlate at {:.2f}", *correlation) : "",
      fidelity.is_fair()
          ? ""
          : " The site has rules or outages that the input does not show, so take the figures as rough.");
}

std::vector<std::string> Remarks(const Simulation& simulation) {
  std::vector<std::string> remarks;
  const auto& common = simulation.verdicts[0].scenario.settings;
  for (const Verdict& verdict : simulation.verdicts) {
    std::vector<std::string> parts{fmt::format("{} order", NameOf(verdict.scenario.policy)),
                                   fmt::format("{} placement", NameOf(verdict.placement))};
    for (const auto& setting : verdict.scenario.settings) {
      const bool repeated = &verdict != simulation.verdicts.data() && std::ranges::count(common, setting) > 0;
      if (!repeated && !IsOneOf(setting.first, {"policy", "placement"})) {
        parts.push_back(wording::Label(setting.first) + " " + setting.second);
      }
    }
    std::vector<std::string> pools;
    pools.reserve(verdict.pools.size());
    for (const replay::PoolSize& pool : verdict.pools) {
      pools.push_back(pool.name + " " + FormatAmount(pool.gpus));
    }
    remarks.push_back(
        fmt::format("{}: {}.{}", verdict.scenario.name, Join(parts, ", "),
                    pools.size() > 1 ? fmt::format(" GPUs in {} pools: {}.", pools.size(), Join(pools, ", ")) : ""));
  }
  for (const Verdict& verdict : simulation.verdicts) {
    const auto same_job = [](const auto& a, const auto& b) { return a.job == b.job && a.cause == b.cause; };
    if (&verdict == simulation.verdicts.data() ||
        !std::ranges::equal(verdict.unrun, simulation.verdicts[0].unrun, same_job)) {
      AddUnrun(verdict, remarks);
    }
  }
  return remarks;
}

}  // namespace unidle::comparison
