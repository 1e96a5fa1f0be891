#include <fmt/core.h>

#include <cstring>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/plural.h"
#include "base/text.h"
#include "report/profile_report.h"
#include "report/run_report.h"
#include "report/wording.h"

namespace unidle {
namespace {

std::string HostFact(const JobRecord& record) {
  const HostTrack& host = record.host;
  std::vector<std::string> parts{fmt::format(
      "{} of {} busy", FormatAmount(host.cpu_s / std::max(record.elapsed_s, 0.01)), Plural(host.cpus, "CPU"))};
  if (const auto bytes = host.PeakResidentBytes()) {
    parts.push_back("up to " + FormatBytes(*bytes) + " of memory");
  }
  if (host.read_bytes && host.written_bytes) {
    parts.push_back(
        fmt::format("read {} and wrote {}", FormatBytes(*host.read_bytes), FormatBytes(*host.written_bytes)));
  }
  return "Host: " + Join(parts, ", ");
}

std::string TorchFact(const profile::JobRun& run, const TorchProcess& lead) {
  std::vector<std::string> parts{
      fmt::format("{}, {} timed from {} on", Plural(lead.steps, lead.step_source == "loader" ? "batch" : "step"),
                  FormatAmount(lead.timed_steps), FormatSeconds(std::max(0.0, run.steady.from_s)))};
  if (lead.world_size > 1) {
    parts.push_back(fmt::format("{} ranks", *lead.world_size));
  }
  const Metrics& metrics = run.summary.metrics;
  if (metrics["samples_per_s"]) {
    parts.push_back(FormatAmount(*metrics["samples_per_s"]) + " samples/s");
  }
  if (metrics["data_loader_percent"]) {
    parts.push_back("loader waits " + FormatPercent(*metrics["data_loader_percent"] / 100));
  }
  if (metrics["checkpoint_percent"] > 0) {
    parts.push_back("saves " + FormatPercent(*metrics["checkpoint_percent"] / 100));
  }
  return "PyTorch: " + Join(parts, ", ");
}

void AddGpus(const profile::JobRun& run, bool colour, text::Lines& lines) {
  std::vector<text::Lines> rows{{"GPU", "kernels", "SMs", "tensor", "peak memory", "power"}};
  for (const GpuTrack* gpu : run.UsedGpus()) {
    const auto share = [&](Gauge gauge) {
      const auto mean = gpu->gauges[gauge].Mean(run.steady);
      return mean ? FormatPercent(*mean) : "-";
    };
    const auto of = [](std::optional<double> part, std::optional<double> whole, double unit, const char* name) {
      return !part ? "-" : FormatAmount(*part / unit) + (whole ? "/" + FormatAmount(*whole / unit) : "") + name;
    };
    rows.push_back({Shorten(fmt::format("{} {}", gpu->index, gpu->name), 28), share(Gauge::kKernelTime),
                    share(Gauge::kSmActive), share(Gauge::kTensorActive),
                    of(gpu->gauges[Gauge::kMemoryBytes].peak(), gpu->memory_bytes, kGibibyte, " GiB"),
                    of(gpu->gauges[Gauge::kPowerWatts].Mean(run.steady), gpu->power_limit_watts, 1, " W")});
  }
  if (rows.size() > 1) {
    text::Lines table = text::Table(rows);
    table[0] = text::Paint(colour, "2", table[0]);
    std::ranges::move(table, std::back_inserter(lines));
  }
}

}  // namespace

std::optional<job::Cost> RunView::Cost() const {
  const std::vector<const GpuTrack*> used = run.UsedGpus();
  std::string model = run.Lead() == nullptr ? "" : run.Lead()->gpu_name;
  if (!run.record.gpus.empty()) {
    model = used.empty() ? run.record.gpus[0].name : used[0]->name;
  }
  return job::CostOf(prices, model, run.summary.metrics["gpus"].value_or(static_cast<double>(run.HeldGpus())));
}

double RunView::HeldGpuHours() const { return static_cast<double>(run.HeldGpus()) * run.record.elapsed_s / 3600; }

std::string RunView::Outcome() const {
  const std::optional<Ending>& ending = run.record.ending;
  std::string outcome = "ended after";
  if (!ending) {
    outcome = "was still running after";
  } else if (ending->by_probe) {
    outcome = "was ended by --probe after";
  } else if (ending->signal) {
    outcome = fmt::format("was ended by signal {} ({}) after", *ending->signal, strsignal(*ending->signal));
  } else if (ending->exit_code > 0) {
    outcome = fmt::format("exited with status {} after", *ending->exit_code);
  }
  return fmt::format("{} {} {}", run.record.command, outcome, FormatSeconds(run.record.elapsed_s));
}

std::vector<std::string> RunView::Facts() const {
  std::vector<std::string> facts{HostFact(run.record), run.Lead() == nullptr ? "" : TorchFact(run, *run.Lead()),
                                 job::EfficiencyText(run.efficiency)};
  if (const auto cost = Cost(); cost && run.HeldGpus() > 0) {
    facts.push_back(fmt::format("Held here: {}, {}{}", Plural(HeldGpuHours(), "GPU-hour"),
                                FormatMoney(HeldGpuHours() * cost->price.per_gpu_hour, cost->currency),
                                cost->price.assumed ? " at an assumed price" : ""));
  }
  std::erase(facts, "");
  return facts;
}

std::string TerminalReport(const RunView& view, bool colour) {
  const profile::JobRun& run = view.run;
  text::Lines lines{"", "unidle: " + ForTerminal(view.Outcome()), text::Paint(colour, "1", run.summary.headline)};
  AddGpus(run, colour, lines);
  for (const std::string& fact : view.Facts()) {
    text::Wrap(fact, "", 2, lines);
  }
  if (run.trace) {
    lines.push_back("Traced: " + ForTerminal(ScopeOf(*run.trace)));
    AddBreakdown(*run.trace, colour, false, lines);
  }
  if (!run.summary.findings.empty() || run.Lead() != nullptr || !run.UsedGpus().empty()) {
    job::AddFindings(run.summary.findings, view.Cost(), colour, lines);
  }
  for (const std::string& caveat : wording::Caveats(run.notes)) {
    text::Wrap(caveat, "warning: ", 2, lines);
  }
  if (!view.traces.empty()) {
    lines.push_back("Traces: " + ForTerminal(view.traces));
  }
  return Join(lines, "\n") + "\n";
}

}  // namespace unidle
