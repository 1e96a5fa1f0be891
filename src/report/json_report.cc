#include "report/json_report.h"

#include "report/json_values.h"
#include "report/wording.h"

namespace unidle {
namespace {

using json::BucketsOf;
using json::Number;
using json::NumberIf;
using json::Out;
using json::Percent;
using json::TextIf;

Out AccountOf(const Account& account, const Ledger& ledger) {
  return {{"capacity", NumberIf(ledger.has_capacity, account.buckets.Sum())},
          {"allocated", NumberIf(ledger.has_allocation, account.allocated())},
          {"overcommitted", NumberIf(wording::KnowsOvercommitted(ledger), account.overcommitted)},
          {"suspended", NumberIf(ledger.has_allocation, account.suspended)},
          {"buckets", BucketsOf(account.buckets, ledger.has_capacity, ledger.has_capacity || ledger.has_allocation)}};
}

Out LedgerOf(const std::optional<Audited>& audited) {
  if (!audited) {
    return nullptr;
  }
  const Ledger& ledger = audited->ledger;
  Out out = AccountOf(ledger.total.hours, ledger);
  Out& causes = out["held_back_by"];
  for (const HoldCause cause : HoldCauses::Keys()) {
    if (ledger.has_capacity) {
      causes[std::string(NameOf(cause))] = Number(ledger.held_back[cause]);
    }
  }
  return out;
}

Out CostOf(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  Out out = {
      {"currency", audit.currency}, {"per", audit.period ? "window" : "hour"}, {"assumed", ledger.prices_assumed()}};
  out.update(AccountOf(ledger.total.cost, ledger));
  Out& prices = out["prices"] = Out::array();
  for (const PriceUsed& used : ledger.prices) {
    prices.push_back({{"gpu_model", TextIf(used.model)},
                      {"per_gpu_hour", used.price.per_gpu_hour},
                      {"assumed", used.price.assumed}});
  }
  return out;
}

Out GroupsOf(const Ledger& ledger) {
  Out out = Out::object();
  for (std::size_t dimension = 0; dimension < ledger.by.size(); ++dimension) {
    Out& list = out[std::string(kDimensionNames[dimension])] = Out::array();
    for (const Group& group : ledger.by[dimension]) {
      const bool is_known = group.has_capacity || ledger.has_allocation;
      list.push_back({{"name", wording::GroupName(group)},
                      {"capacity", NumberIf(group.has_capacity, group.hours.buckets.Sum())},
                      {"allocated", NumberIf(ledger.has_allocation, group.hours.allocated())},
                      {"overcommitted", NumberIf(wording::KnowsOvercommitted(ledger), group.hours.overcommitted)},
                      {"buckets", BucketsOf(group.hours.buckets, group.has_capacity, is_known)},
                      {"allocated_cost", NumberIf(ledger.has_allocation, group.cost.allocated())},
                      {"cost_buckets", BucketsOf(group.cost.buckets, group.has_capacity, is_known)},
                      {"runs", group.runs},
                      {"mean_wait_s", Number(group.wait_s.value())}});
    }
  }
  return out;
}

Out RatesOf(const Rates& rates) {
  return {{"allocation_percent", Percent(rates.allocation)},
          {"occupation_percent", Percent(rates.occupation)},
          {"utilization_percent", Percent(rates.utilization)},
          {"fragmentation_percent", Percent(rates.fragmentation)}};
}

Out TimelineOf(const Audit& audit) {
  if (!audit.period || !audit.period->history.knows.dates) {
    return nullptr;
  }
  const Ledger& ledger = audit.period->ledger;
  Out steps = Out::array();
  for (std::size_t i = 0; i < ledger.timeline.size(); ++i) {
    const Step& step = ledger.timeline[i];
    Out entry = {
        {"from", FormatIso(step.span.from)},
        {"duration_s", Seconds(step.span.length())},
        {"gpu_hours", BucketsOf(step.buckets, ledger.has_capacity, ledger.has_capacity || ledger.has_allocation)},
        {"waiting_gpus", NumberIf(audit.period->history.knows.waits, step.waiting / Hours(step.span.length()))}};
    entry.update(RatesOf(ledger.RatesOf(i, i + 1)));
    steps.push_back(std::move(entry));
  }
  return steps;
}

Out WaitsOf(const Audit& audit) {
  const std::optional<Waits>& waits = audit.main().ledger.waits;
  if (!waits) {
    return nullptr;
  }
  const auto seconds = [&](Duration wait) { return NumberIf(waits->runs > 0, Seconds(wait)); };
  return {{"runs", waits->runs},
          {"mean_s", seconds(waits->mean)},
          {"median_s", seconds(waits->median)},
          {"p95_s", seconds(waits->p95)},
          {"max_s", seconds(waits->longest)},
          {"still_waiting", waits->unstarted},
          {"max_still_waiting_s", NumberIf(audit.period && waits->unstarted > 0, Seconds(waits->longest_unstarted))},
          {audit.period ? "gpu_hours" : "gpus", Number(waits->gpu_hours)}};
}

Out ActivityOf(const Activity& activity, bool over_time) {
  return {{"kernel_percent", Percent(activity.kernel.value())},
          {"sm_active_percent", Percent(activity.sm.value())},
          {"sm_occupancy_percent", Percent(activity.occupancy.value())},
          {"tensor_active_percent", Percent(activity.tensor.value())},
          {"memory_bandwidth_percent", Percent(activity.dram.value())},
          {"mean_power_w", Number(activity.power_w.value())},
          {"energy_kwh", NumberIf(over_time && activity.power_w.weight > 0, activity.power_w.sum / 1000)}};
}

Out ReliabilityOf(const Reliability& reliability) {
  if (!reliability.known) {
    return nullptr;
  }
  Out causes = Out::object();
  for (const FailureCause cause : {FailureCause::kXid, FailureCause::kEcc, FailureCause::kNode}) {
    causes[std::string(kFailureCauseNames[static_cast<std::size_t>(cause)])] = reliability.Count(cause);
  }
  return {{"failures", reliability.failures.size()},
          {"by_cause", causes},
          {"cluster_mttf_hours", Number(reliability.cluster_mttf_hours)},
          {"node_mttf_hours", Number(reliability.node_mttf_hours)}};
}

Out GainOf(const std::optional<Gain>& gain) {
  if (!gain) {
    return nullptr;
  }
  return {{"gpu_hours", Number(gain->gpu_hours())},
          {"freed_gpu_hours", Number(gain->freed_gpu_hours)},
          {"unblocked_gpu_hours", Number(gain->unblocked_gpu_hours)},
          {"cost", Number(gain->cost)},
          {"mean_delay_before_s", Number(gain->mean_delay_before_s)},
          {"mean_delay_after_s", Number(gain->mean_delay_after_s)},
          {"change", gain->change},
          {"settings", gain->settings},
          {"caveats", gain->caveats}};
}

Out ReplayOf(const Audit& audit) {
  if (!audit.replay) {
    return nullptr;
  }
  return {{"fidelity", json::FidelityOf(audit.replay->fidelity)},
          {"fixes", audit.replay->fixes},
          {"gain", GainOf(audit.replay->together)}};
}

Out FindingsOf(const Audit& audit) {
  const std::string unit = audit.period ? "gpu_hours" : "gpus";
  Out list = Out::array();
  for (const Finding& finding : audit.findings) {
    Out evidence = Out::array();
    for (const Evidence& item : finding.evidence) {
      evidence.push_back({{"key", item.key}, {"value", Number(item.value)}, {"text", item.text}});
    }
    Out owners = Out::array();
    for (const Owner& owner : finding.owners) {
      owners.push_back({{"kind", owner.kind}, {"name", owner.name}, {unit, Number(owner.gpu_hours)}});
    }
    const Out range = finding.at_least_gpu_hours
                          ? Out{{"low", Number(finding.at_least_gpu_hours)}, {"high", Number(finding.gpu_hours)}}
                          : Out(nullptr);
    list.push_back({{"id", finding.id},
                    {"title", finding.title},
                    {unit, Number(finding.gpu_hours)},
                    {"estimate_" + unit, range},
                    {"cost", Number(finding.cost)},
                    {"evidence", evidence},
                    {"owners", owners},
                    {"jobs", finding.jobs},
                    {"advice", finding.advice},
                    {"fix", finding.fix},
                    {"gain", GainOf(finding.gain)},
                    {"why_no_gain", TextIf(finding.why_no_gain)}});
  }
  return list;
}

void AddSources(const Audit& audit, Out& out) {
  out["sources"] = Out::array();
  for (const Source& source : audit.sources) {
    out["sources"].push_back(
        {{"name", source.name}, {"format", source.format}, {"records", source.records}, {"skipped", source.skipped}});
  }
}

Out WindowOf(const Audit& audit) {
  const Span window = audit.main().ledger.bins.window();
  if (!audit.period || !audit.period->history.knows.dates || window.empty()) {
    return nullptr;
  }
  return json::WindowOf(window);
}

Out SelectionOf(const Audit& audit) {
  if (!audit.is_selection()) {
    return nullptr;
  }
  const Ledger& ledger = audit.main().ledger;
  return {{"user", TextIf(audit.user)},
          {"job", TextIf(audit.job)},
          {"accounts", audit.accounts.empty() ? Out(nullptr) : Out(audit.accounts)},
          {"allocated_percent",
           NumberIf(ledger.cluster_allocated > 0, 100 * ledger.total.hours.allocated() / ledger.cluster_allocated)}};
}

}  // namespace

std::string JsonReport(const Audit& audit, const std::map<std::string, double, std::less<>>& planted_gpu_hours) {
  const Ledger& ledger = audit.main().ledger;
  const double whole = wording::Whole(ledger);
  const bool over_time = audit.period.has_value();
  Out out = {{"schema", 1},
             {"kind", "audit"},
             {"synthetic", audit.synthetic},
             {"window", WindowOf(audit)},
             {"selection", SelectionOf(audit)},
             {"gpu_hours", LedgerOf(audit.period)},
             {"snapshot", LedgerOf(audit.snapshot)},
             {"percent", BucketsOf(ledger.total.hours.buckets, ledger.has_capacity, whole > 0, 100 / whole)},
             {"cost", CostOf(audit)},
             {"telemetry_coverage_percent", Percent(ledger.TelemetryCoverage())},
             {"jobs", ledger.has_allocation ? Out(ledger.jobs) : Out(nullptr)},
             {"runs", ledger.has_allocation ? Out(ledger.runs) : Out(nullptr)},
             {"rates", RatesOf(ledger.RatesOf(0, ledger.timeline.size()))},
             {"waits", WaitsOf(audit)},
             {"activity", ActivityOf(ledger.activity, over_time)},
             {"sampled_activity", audit.is_selection() ? Out(nullptr) : ActivityOf(ledger.usage.sampled, over_time)},
             {"reliability", ReliabilityOf(ledger.reliability)},
             {"findings", FindingsOf(audit)},
             {"replay", ReplayOf(audit)},
             {"by", GroupsOf(ledger)},
             {"timeline", TimelineOf(audit)}};
  json::AddNotes(audit.notes, out);
  AddSources(audit, out);
  for (const auto& [id, gpu_hours] : planted_gpu_hours) {
    out["planted_gpu_hours"][id] = Number(gpu_hours);
  }
  return json::Dump(out);
}

std::string FindingsJson(const Audit& audit) {
  Out out = {{"schema", 1},
             {"synthetic", audit.synthetic},
             {"window", WindowOf(audit)},
             {"selection", SelectionOf(audit)},
             {"findings", FindingsOf(audit)},
             {"replay", ReplayOf(audit)}};
  json::AddNotes(audit.notes, out);
  return json::Dump(out);
}

}  // namespace unidle
