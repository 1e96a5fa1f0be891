#include "report/job_list.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "report/json_values.h"

namespace unidle {
namespace {

using json::NumberIf;
using json::Out;
using json::TextIf;

double SortKey(const Audited& audited, std::uint32_t index, JobListOptions::Order order) {
  const Run& run = audited.history.runs[index];
  if (order == JobListOptions::Order::kStart) {
    return EpochSeconds(*run.start);
  }
  const double hours = order == JobListOptions::Order::kIdle
                           ? AccountOf(audited.history, audited.ledger, index).buckets[Bucket::kIdle]
                           : run.GpuHoursIn(audited.ledger.bins.window());
  return std::round(hours * 1e9);
}

Out RowOf(const Audited& audited, std::uint32_t index) {
  const auto& [history, ledger] = audited;
  const Run& run = history.runs[index];
  const Account account = AccountOf(history, ledger, index);
  const RunUsage* usage = ledger.usage.Of(index);
  const bool over_time = !history.snapshot;
  const bool dated = over_time && !run.undated;
  const auto time = [&](Maybe<Time> at, bool known) {
    return at && dated && known ? Out(FormatIso(*at)) : Out(nullptr);
  };
  const auto text = [&](Name name) { return TextIf(audited.history.Text(name)); };
  const auto parts = history.PlacementsOf(run);
  const Node* first = parts.empty() ? nullptr : &history.nodes[parts[0].node];
  const std::string node_model = first == nullptr ? "" : ModelLabel(*first, *history.names);
  return {{"id", TextIf(DisplayId(run))},
          {"name", text(run.name)},
          {"user", text(run.user)},
          {"account", text(run.account)},
          {"partition", text(run.partition)},
          {"kind", kKindNames[static_cast<std::size_t>(run.kind)]},
          {"outcome", kOutcomeNames[static_cast<std::size_t>(run.outcome)]},
          {"gpus", json::Number(ToGpus(run.gpus))},
          {"gpu_model", run.gpu_model == Name::kNone ? TextIf(node_model) : text(run.gpu_model)},
          {"nodes", text(run.nodes == Name::kNone && first != nullptr ? first->name : run.nodes)},
          {"submit", time(run.submit, true)},
          {"start", time(run.start, true)},
          {"end", time(run.end, !run.is_open())},
          {"wait_s", NumberIf(dated && run.eligible && !run.start_assumed, Seconds(run.waiting().length()))},
          {"allocated_gpu_hours", NumberIf(over_time, account.allocated())},
          {"gpu_hours", json::BucketsOf(account.buckets, false, over_time)},
          {"cost", NumberIf(over_time, account.allocated() * ledger.run_prices[index])},
          {"kernel_percent", json::Percent(usage == nullptr ? std::nullopt : usage->activity.kernel.value())}};
}

}  // namespace

std::string JobListJson(const Audit& audit, const JobListOptions& options) {
  const Audited& audited = audit.main();
  std::vector<std::pair<double, std::uint32_t>> ranked;
  ranked.reserve(audited.ledger.selected_runs.size());
  for (const std::uint32_t index : audited.ledger.selected_runs) {
    ranked.emplace_back(-SortKey(audited, index, options.order), index);
  }
  const std::size_t end = std::min(options.offset + options.limit, ranked.size());
  // The order is total, so that pages neither repeat nor skip a row.
  std::ranges::partial_sort(ranked, ranked.begin() + static_cast<std::ptrdiff_t>(end), {}, [&](const auto& entry) {
    const Run& run = audited.history.runs[entry.second];
    return std::tie(entry.first, run.id, run.start, entry.second);
  });
  Out rows = Out::array();
  for (std::size_t i = options.offset; i < end; ++i) {
    rows.push_back(RowOf(audited, ranked[i].second));
  }
  const Span window = audited.ledger.bins.window();
  const bool has_window = audit.period && audited.history.knows.dates && !window.empty();
  return json::Dump({{"schema", 1},
                     {"synthetic", audit.synthetic},
                     {"window", has_window ? json::WindowOf(window) : Out(nullptr)},
                     {"currency", audit.currency},
                     {"total", ranked.size()},
                     {"offset", options.offset},
                     {"jobs", std::move(rows)}});
}

}  // namespace unidle
