#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/line_chart.h"
#include "report/page.h"
#include "report/profile_report.h"
#include "report/run_report.h"
#include "report/wording.h"

namespace unidle {
namespace {

class Plot {
 public:
  explicit Plot(double elapsed_s) : in_minutes_(elapsed_s > 600), end_(elapsed_s / (in_minutes_ ? 60 : 1)) {}

  void Add(std::string label, const Trend& trend, double factor) {
    charts::Series line{std::move(label), charts::SeriesStyle(series_.size()), trend.Points()};
    for (auto& [at, value] : line.points) {
      at /= in_minutes_ ? 60 : 1;
      value *= factor;
    }
    if (line.points.size() > 1) {
      series_.push_back(std::move(line));
    }
  }

  [[nodiscard]] std::string Figure(const std::string& title, const char* unit, double top) const {
    return series_.empty()
               ? ""
               : page::Figure(ForHtml(title), charts::Legend(series_),
                              charts::LineChart(series_, {"Time since the start", in_minutes_ ? " min" : " s", 0, end_},
                                                {title, unit, 0, top}));
  }

 private:
  bool in_minutes_;
  double end_;
  std::vector<charts::Series> series_;
};

std::string Trends(const profile::JobRun& run) {
  std::string figures;
  for (const GpuTrack* gpu : run.UsedGpus()) {
    Plot plot(run.record.elapsed_s);
    plot.Add("kernel time", gpu->gauges[Gauge::kKernelTime], 100);
    plot.Add("SMs active", gpu->gauges[Gauge::kSmActive], 100);
    plot.Add("tensor cores active", gpu->gauges[Gauge::kTensorActive], 100);
    if (gpu->memory_bytes > 0) {
      plot.Add("memory", gpu->gauges[Gauge::kMemoryBytes], 100 / *gpu->memory_bytes);
    }
    if (gpu->power_limit_watts > 0) {
      plot.Add("power", gpu->gauges[Gauge::kPowerWatts], 100 / *gpu->power_limit_watts);
    }
    figures += plot.Figure(fmt::format("GPU {}: {}", gpu->index, gpu->name), "%", 100);
  }
  Plot host(run.record.elapsed_s);
  host.Add("the job's processes", run.record.host.cores, 1);
  return figures + host.Figure("CPUs busy", "", run.record.host.cpus);
}

std::string HotLines(const TorchProcess& process) {
  std::string rows;
  for (const HotLine& line : process.hot_lines) {
    rows += fmt::format("<tr>{}{}{}{}</tr>", page::TextCell(line.site), page::TextCell(line.text),
                        page::TextCell(line.place), page::Cell(line.share, ForHtml(FormatPercent(line.share))));
  }
  return rows.empty() ? ""
                      : page::Table({"<Line", "<Code", "<In", "Share"}, rows) +
                            page::Note(Counted(static_cast<std::size_t>(process.samples), "sample") +
                                       " of the stack of the thread that steps.");
}

std::string SettingRows(const Settings& settings) {
  std::string rows;
  for (const auto& [name, setting] : settings.entries) {
    rows += "<tr>" + page::TextCell(name) + page::TextCell(setting.value) + page::TextCell(setting.site) + "</tr>";
  }
  return rows;
}

std::string TorchSections(const JobRecord& record) {
  if (record.processes.empty()) {
    return "";
  }
  const TorchProcess& process = record.processes[0];
  std::string rows;
  for (const LoaderUse& loader : process.loaders) {
    rows += SettingRows(loader.settings);
  }
  return page::Section("Where the host spends its time", HotLines(process)) +
         page::Section("Settings",
                       page::Table({"<Setting", "<Value", "<Set at"}, rows + SettingRows(process.settings)));
}

}  // namespace

std::string HtmlReport(const RunView& view) {
  const profile::JobRun& run = view.run;
  const Metrics& metrics = run.summary.metrics;
  const auto ratio = [&](const char* name) {
    return metrics[name] ? std::optional(*metrics[name] / 100) : std::nullopt;
  };
  const std::string tiles =
      (metrics["step_ms"] ? page::Tile("Step", FormatSeconds(*metrics["step_ms"] / 1e3), "mean, after warm-up") : "") +
      job::PercentTile("Kernel time", ratio("busy_percent"), "any kernel running") +
      job::PercentTile("SMs active", ratio("sm_active_percent"), "real use of the GPU") +
      job::PercentTile("Loader waits", ratio("data_loader_percent"), "of the time") +
      job::PercentTile("MFU", run.efficiency.mfu(), "of peak 16-bit arithmetic");
  return page::Document({"Run", view.Outcome(), run.summary.headline},
                        R"(<div class="tiles">)" + tiles + "</div>" + page::List(view.Facts()) +
                            job::FindingsHtml(run.summary.findings, view.Cost()) +
                            page::Section("Over the run", Trends(run)) + (run.trace ? TraceSections(*run.trace) : "") +
                            TorchSections(run.record) +
                            page::Section("What these figures rest on", page::List(wording::Caveats(run.notes))));
}

}  // namespace unidle
