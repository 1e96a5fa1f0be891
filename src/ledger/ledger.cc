#include "ledger/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/amounts.h"
#include "base/radix_sort.h"
#include "ledger/pricing.h"
#include "ledger/run_account.h"

namespace unidle {
namespace {

// Collects the groups of one dimension, keyed by a small number.
class Grouping {
 public:
  Group& operator[](std::size_t key) {
    if (index_.size() <= key) {
      index_.resize(key + 1);
    }
    if (index_[key] == 0) {
      groups_.emplace_back(key, Group());
      index_[key] = static_cast<std::uint32_t>(groups_.size());
    }
    return groups_[index_[key] - 1].second;
  }

  template <typename NameOfKey>
  std::vector<Group> Finish(NameOfKey name_of) {
    std::vector<Group> groups;
    for (auto& [key, group] : groups_) {
      group.name = name_of(key);
      groups.push_back(std::move(group));
    }
    // Rounded, so that the order of additions cannot decide between equals.
    std::ranges::sort(groups, {}, [](const Group& group) {
      return std::pair(-std::round(group.hours.allocated() * 1e6), std::string_view(group.name));
    });
    return groups;
  }

 private:
  std::vector<std::uint32_t> index_;
  std::vector<std::pair<std::size_t, Group>> groups_;
};

std::int64_t CountDistinct(std::vector<std::uint64_t> keys) {
  RadixSort(keys, [](std::uint64_t key) { return key; });
  return std::unique(keys.begin(), keys.end()) - keys.begin();
}

std::optional<Waits> Summarize(std::vector<Duration> waits, Waits summary) {
  summary.runs = std::ssize(waits);
  if (waits.empty()) {
    return summary.gpu_hours > 0 || summary.unstarted > 0 ? std::optional(summary) : std::nullopt;
  }
  const auto quantile = [&](double share) {
    const auto at =
        waits.begin() + static_cast<std::ptrdiff_t>(std::ceil(share * static_cast<double>(waits.size()))) - 1;
    std::nth_element(waits.begin(), at, waits.end());
    return *at;
  };
  summary.mean = std::accumulate(waits.begin(), waits.end(), Duration()) / summary.runs;
  summary.median = quantile(0.5);
  summary.p95 = quantile(0.95);
  summary.longest = std::ranges::max(waits);
  return summary;
}

class Bookkeeper {
 public:
  Bookkeeper(const History& history, const PriceList& prices, Ledger& ledger)
      : history_(history), ledger_(ledger), pricing_(history, prices) {
    const Bins& bins = ledger.bins;
    for (std::size_t i = 0; i < bins.size(); ++i) {
      ledger.timeline.push_back({.span = bins[i], .buckets = ledger.usage.by_bin[i]});
    }
    ledger.allocated_by_cell.resize(history.nodes.size() * bins.size());
    ledger.run_prices.resize(history.runs.size());
  }

  void AddWait(const Run& run) {
    const Span window = ledger_.bins.window();
    if (!run.start && run.waiting().from < window.to && run.waiting().to >= window.to) {
      queue_.unstarted += run.copies;
      queue_.longest_unstarted = std::max(queue_.longest_unstarted, window.to - run.waiting().from);
    }
    const double gpus = ToGpus(run.gpus) * run.copies;
    ledger_.bins.Spread(run.waiting(),
                        [&](std::size_t bin, double hours) { ledger_.timeline[bin].waiting += gpus * hours; });
  }

  void AddRun(std::uint32_t index) {
    const Run& run = history_.runs[index];
    const Tally tally = AddParts(index);
    if (tally.hours.allocated() > 0) {
      ledger_.run_prices[index] = static_cast<float>(tally.cost.allocated() / tally.hours.allocated());
    }
    ledger_.selected_runs.push_back(index);
    ledger_.total.hours.Add(tally.hours);
    ledger_.total.cost.Add(tally.cost);
    if (const RunUsage* usage = ledger_.usage.Of(index)) {
      ledger_.activity.Add(usage->activity);
    }
    if (!run.id.empty()) {
      job_keys_.push_back((std::hash<std::string>()(run.id) + IndexOf(run.cluster)) >> 9U);
    }

    const bool waited =
        run.eligible && !run.start_assumed && !history_.snapshot && ledger_.bins.window().Contains(*run.start);
    if (waited) {
      waits_.push_back(run.waiting().length());
    }
    for (const auto& [dimension, key] :
         {std::pair(Dimension::kUser, IndexOf(run.user)), std::pair(Dimension::kAccount, IndexOf(run.account)),
          std::pair(Dimension::kPartition, IndexOf(run.partition)),
          std::pair(Dimension::kOutcome, static_cast<std::size_t>(run.outcome)),
          std::pair(Dimension::kKind, static_cast<std::size_t>(run.kind))}) {
      Group& group = GroupOf(dimension, key);
      group.hours.Add(tally.hours);
      group.cost.Add(tally.cost);
      ++group.runs;
      if (waited) {
        group.wait_s.Add(Seconds(waits_.back()), 1);
      }
    }
    const double gpus = ToGpus(run.gpus);
    const double suspended = tally.hours.suspended > 0 && ledger_.usage.Of(index) == nullptr
                                 ? tally.hours.suspended / tally.hours.allocated()
                                 : 0;
    ledger_.bins.Spread(run.held(), [&](std::size_t bin, double hours) {
      ledger_.timeline[bin].allocated += gpus * hours;
      ledger_.timeline[bin].buckets[Bucket::kIdle] += gpus * hours * suspended;
      for (const Placement& part : history_.PlacementsOf(run)) {
        ledger_.allocated_by_cell[part.node * ledger_.bins.size() + bin] +=
            static_cast<float>(ToGpus(part.gpus) * hours);
      }
    });
  }

  void AddFreeTime() {
    const Pricing::Rate pool_rate = history_.pooled_gpus > 0 ? pricing_.OfPool(ledger_.total) : Pricing::Rate();
    if (history_.pooled_gpus > 0) {
      ledger_.total.Add({ledger_.sweep.pool.buckets}, pool_rate.per_gpu_hour);
    }
    const bool by_node = ledger_.sweep.overcommitted_of_unplaced.empty();
    for (std::uint32_t node = 0; node < history_.nodes.size(); ++node) {
      const FreeTime& free = ledger_.sweep.nodes[node];
      if (free.capacity <= 0) {
        continue;
      }
      const Pricing::Rate rate = pricing_.OfNode(node);
      ledger_.total.Add({free.buckets}, rate.per_gpu_hour);
      ledger_.held_back.Add(free.held_back);
      // Where some runs have no node, nobody knows which nodes' GPUs were the free ones.
      if (!by_node) {
        continue;
      }
      for (Group* group : {&GroupOf(Dimension::kNode, IndexOf(history_.nodes[node].name)),
                           &GroupOf(Dimension::kGpuModel, IndexOf(rate.model))}) {
        group->Add({free.buckets}, rate.per_gpu_hour);
        group->has_capacity = true;
      }
    }
  }

  void Finish() {
    for (std::size_t i = 0; i < ledger_.timeline.size(); ++i) {
      FinishStep(i);
      queue_.gpu_hours += ledger_.timeline[i].waiting;
    }
    ledger_.waits = Summarize(std::move(waits_), queue_);
    ledger_.runs = std::ssize(ledger_.selected_runs);
    ledger_.jobs = CountDistinct(std::move(job_keys_));
    for (std::uint32_t node = 0; node < history_.nodes.size(); ++node) {
      ledger_.node_prices.push_back(history_.nodes[node].gpus > 0 ? pricing_.OfNode(node).per_gpu_hour : 0);
    }
    ledger_.prices = pricing_.Used();
    for (std::size_t i = 0; i < groupings_.size(); ++i) {
      ledger_.by[i] = groupings_[i].Finish([&](std::size_t key) {
        if (static_cast<Dimension>(i) == Dimension::kOutcome) {
          return std::string(key == 0 ? "" : kOutcomeNames[key]);
        }
        if (static_cast<Dimension>(i) == Dimension::kKind) {
          return std::string(key == 0 ? "" : kKindNames[key]);
        }
        return history_.Text(static_cast<Name>(key));
      });
    }
  }

 private:
  Group& GroupOf(Dimension dimension, std::size_t key) { return groupings_[static_cast<std::size_t>(dimension)][key]; }

  Tally AddParts(std::uint32_t index) {
    SplitRun(history_, ledger_, index, parts_);
    Tally tally;
    std::optional<Name> previous_model;
    for (const auto& [node, hours] : parts_) {
      const Pricing::Rate rate = pricing_.OfRun(history_.runs[index], node);
      tally.Add(hours, rate.per_gpu_hour);
      Group& by_node = GroupOf(Dimension::kNode, node == RunUsage::kAnyNode ? 0 : IndexOf(history_.nodes[node].name));
      by_node.Add(hours, rate.per_gpu_hour);
      ++by_node.runs;
      Group& by_model = GroupOf(Dimension::kGpuModel, IndexOf(rate.model));
      by_model.Add(hours, rate.per_gpu_hour);
      by_model.runs += std::exchange(previous_model, rate.model) == rate.model ? 0 : 1;
    }
    return tally;
  }

  void FinishStep(std::size_t index) {
    Step& step = ledger_.timeline[index];
    const double measured = Measured(step.buckets);
    step.buckets[Bucket::kUnmeasured] = std::max(step.allocated - measured, 0.0);
    const double within_capacity =
        std::max(step.allocated - (ledger_.has_capacity ? ledger_.sweep.bins[index].overcommitted : 0), 0.0);
    const double booked = std::max(step.allocated, measured);
    for (double& hours : step.buckets.values) {
      hours *= booked > 0 ? within_capacity / booked : 0;
    }
    if (ledger_.has_capacity) {
      step.buckets.Add(ledger_.sweep.bins[index].buckets);
    }
  }

  const History& history_;
  Ledger& ledger_;
  Pricing pricing_;
  std::array<Grouping, kDimensionNames.size()> groupings_;
  std::vector<NodeAccount> parts_;
  std::vector<Duration> waits_;
  Waits queue_;
  std::vector<std::uint64_t> job_keys_;
};

void WarnOfLimits(const History& history, const Ledger& ledger, const PriceList& prices, Notes& notes) {
  std::vector<std::string> models;
  models.reserve(ledger.prices.size());
  for (const PriceUsed& used : ledger.prices) {
    models.push_back(used.model);
  }
  for (const std::string& name : prices.Unmatched(models)) {
    notes.Warn("price_unmatched", "--price names GPU models that the input does not have", name);
  }
  if (ledger.total.hours.overcommitted > 1e-4) {
    notes.Warn("overcommitted",
               fmt::format("{} {} were allocated beyond the stated capacity, and are outside the buckets",
                           FormatAmount(ledger.total.hours.overcommitted), history.snapshot ? "GPUs" : "GPU-hours"));
    for (const Group& group : ledger.By(Dimension::kNode)) {
      if (group.hours.overcommitted > 1e-4 && !group.name.empty() && history.pooled_gpus == 0) {
        notes.Warn("overcommitted", "", group.name);
      }
    }
  }
  if (!history.knows.capacity) {
    notes.Warn("capacity_unknown",
               "capacity is unknown, so free GPUs are not counted; add the node list, --nodes 90x8 or --gpus N");
  }
  if (!ledger.has_capacity) {
    return;
  }
  if (!history.knows.node_events || history.pooled_gpus > 0) {
    notes.Warn("no_node_events", "without node events that match the nodes, down time is counted as free");
  }
  if (!history.knows.all_users) {
    notes.Warn("jobs_missing", "only some jobs are visible, so free GPUs are unexplained");
  }
}

}  // namespace

void Account::Add(const Account& other, double factor) {
  buckets.Add(other.buckets, factor);
  overcommitted += other.overcommitted * factor;
  suspended += other.suspended * factor;
}

Rates Ledger::RatesOf(std::size_t first_step, std::size_t end_step) const {
  Buckets buckets;
  SweptBin swept;
  for (std::size_t i = first_step; i < end_step; ++i) {
    buckets.Add(timeline[i].buckets);
    if (!has_capacity) {
      continue;
    }
    swept.occupied += sweep.bins[i].occupied;
    swept.unusable += sweep.bins[i].unusable;
    swept.placed_free += sweep.bins[i].placed_free;
  }
  const auto ratio = [](double part, double whole) {
    return whole > 1e-12 ? std::optional(std::clamp(part / whole, 0.0, 1.0)) : std::nullopt;
  };
  Rates rates{.utilization = ratio(KernelTime(buckets), Measured(buckets))};
  if (!has_capacity || !has_allocation) {
    return rates;
  }
  rates.allocation = ratio(Allocated(buckets), buckets.Sum());
  rates.occupation = ratio(swept.occupied, buckets.Sum());
  if (sweep.knows_fragmentation && sweep.overcommitted_of_unplaced.empty()) {
    rates.fragmentation = ratio(swept.unusable, swept.placed_free);
  }
  return rates;
}

std::optional<double> Ledger::TelemetryCoverage() const {
  const Account& hours = total.hours;
  // Suspended time is known from the records, and is no part of either side.
  const double running = Allocated(hours.buckets) - hours.suspended;
  return running > 1e-12 ? std::optional(std::clamp((Measured(hours.buckets) - hours.suspended) / running, 0.0, 1.0))
                         : std::nullopt;
}

bool Ledger::prices_assumed() const {
  return std::ranges::any_of(prices, [](const PriceUsed& used) { return used.price.assumed; });
}

Ledger BuildLedger(const History& history, const Bins& bins, Usage usage, const std::vector<bool>& selected,
                   const PriceList& prices, Notes& notes) {
  Ledger ledger{.bins = bins, .has_capacity = history.knows.capacity && selected.empty(), .usage = std::move(usage)};
  ledger.has_allocation = history.telemetry || (history.knows.gpu_counts && history.knows.jobs);
  if (history.knows.capacity) {
    ledger.sweep = SweepCluster(history, bins);
  }
  Bookkeeper bookkeeper(history, prices, ledger);
  for (std::uint32_t i = 0; i < history.runs.size(); ++i) {
    const Run& run = history.runs[i];
    if (run.gpus == 0 && (run.start || run.counted_in != GpuCount::kUnknown)) {
      continue;
    }
    const Span inside = run.held().Within(bins.window());
    ledger.cluster_allocated += ToGpus(run.gpus) * Hours(inside.length());
    if (!selected.empty() && !selected[i]) {
      continue;
    }
    bookkeeper.AddWait(run);
    if (!inside.empty() || (run.start && inside == run.held())) {
      bookkeeper.AddRun(i);
    }
  }
  if (ledger.has_capacity) {
    bookkeeper.AddFreeTime();
  }
  bookkeeper.Finish();
  if (selected.empty()) {
    ledger.reliability = MeasureReliability(history, bins.window());
  }
  WarnOfLimits(history, ledger, prices, notes);
  return ledger;
}

}  // namespace unidle
