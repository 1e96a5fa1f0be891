#include "report/change_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/job_json.h"
#include "report/line_chart.h"
#include "report/page.h"
#include "report/wording.h"

namespace unidle {
namespace {

using profile::Comparison;
using Rows = std::vector<text::Lines>;

std::string Letter(std::size_t run) {
  return run < 26 ? std::string(1, static_cast<char>('A' + run)) : std::to_string(run + 1);
}

std::string Change(std::string_view name, std::optional<double> before, std::optional<double> after) {
  if (!before || !after || *before == *after) {
    return "";
  }
  if (name.ends_with("_percent")) {
    return fmt::format("{:+.1f} points", *after - *before);
  }
  return *before > 0 ? fmt::format("{:+.1f}%", (*after / *before - 1) * 100) : "";
}

// A row for each metric that some run knows, without the causes that are tiny in all.
Rows MetricRows(const std::vector<JobSummary>& runs) {
  Rows rows{{""}};
  Metrics largest;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    rows[0].push_back(runs.size() > 1 ? Letter(i) : "");
    for (const auto& [name, value] : runs[i].metrics.entries()) {
      largest.Set(name, std::max(largest[name], value));
    }
  }
  rows[0].emplace_back(runs.size() > 1 ? "change" : "");
  for (const auto& [name, value] : largest.entries()) {
    if (value && (*value >= 0.5 || !name.ends_with("_percent") || name == "mfu_percent")) {
      text::Lines& row = rows.emplace_back(1, name);
      std::ranges::transform(runs, std::back_inserter(row),
                             [&](const JobSummary& run) { return job::MetricText(name, run.metrics[name]); });
      row.push_back(Change(name, runs.front().metrics[name], runs.back().metrics[name]));
    }
  }
  return rows;
}

Rows ScalingRows(const profile::Scaling& scaling) {
  Rows rows{{"run", scaling.counts_ranks ? "ranks" : "GPUs", "speedup", "efficiency", "each added one gives"}};
  for (const profile::ScalingPoint& point : scaling.points) {
    rows.push_back({Letter(point.run), FormatAmount(point.gpus), fmt::format("{:.2f}x", point.speedup),
                    FormatPercent(point.efficiency),
                    point.marginal ? fmt::format("{:.0f}%", *point.marginal * 100) : ""});
  }
  return rows;
}

text::Lines Remarks(const Comparison& comparison) {
  text::Lines remarks;
  if (const auto& scaling = comparison.scaling; scaling && scaling->batch) {
    remarks.push_back(fmt::format(
        "Throughput takes the batch {} to be fixed{}.",
        scaling->batch == profile::Batch::kPerGpu ? "of each GPU" : "of the whole job",
        scaling->batch_inferred ? ", going by the compute in a step; say otherwise with --fixed-batch" : ""));
  }
  if (!comparison.fixed.empty()) {
    remarks.push_back("Findings gone: " + Join(comparison.fixed, ", ") + ".");
  }
  if (!comparison.appeared.empty()) {
    remarks.push_back("Findings new: " + Join(comparison.appeared, ", ") + ".");
  }
  return remarks;
}

text::Lines Sources(const Comparison& comparison) {
  text::Lines lines;
  for (std::size_t i = 0; i < comparison.runs.size(); ++i) {
    lines.push_back(Letter(i) + ": " + ForTerminal(comparison.runs[i].source));
  }
  return lines;
}

void AddTable(const Rows& rows, text::Lines& lines) {
  if (rows.size() > 1) {  // The first holds the headings.
    std::ranges::move(text::Table(rows), std::back_inserter(lines));
    lines.emplace_back();
  }
}

std::string TableHtml(const Rows& rows) {
  std::string body;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    body += "<tr>" + page::TextCell(rows[i][0]);
    for (std::size_t column = 1; column < rows[i].size(); ++column) {
      body += "<td>" + ForHtml(rows[i][column]) + "</td>";
    }
    body += "</tr>";
  }
  text::Lines headings = rows[0];
  headings[0] = headings[0].empty() ? "<metric" : "<" + headings[0];
  return page::Table({headings.begin(), headings.end()}, body);
}

std::string ScalingHtml(const profile::Scaling& scaling) {
  const double from = scaling.points.front().gpus;
  const double to = scaling.points.back().gpus;
  std::vector<charts::Series> series{{"measured", "series0"}, {"perfect", "bound", {{from, 1}, {to, to / from}}}};
  double most = to / from;
  for (const profile::ScalingPoint& point : scaling.points) {
    series[0].points.emplace_back(point.gpus, point.speedup);
    most = std::max(most, point.speedup);
  }
  return page::Figure("Speedup", charts::Legend(series),
                      charts::LineChart(series, {scaling.counts_ranks ? "Ranks" : "GPUs", "", from, to},
                                        {"Speedup", "x", 0, most})) +
         TableHtml(ScalingRows(scaling));
}

json::Out ScalingJson(const profile::Scaling& scaling) {
  using json::Out;
  Out points = Out::array();
  for (const profile::ScalingPoint& point : scaling.points) {
    points.push_back({{"run", point.run},
                      {"count", json::Number(point.gpus)},
                      {"speedup", json::Number(point.speedup)},
                      {"efficiency_percent", json::Percent(point.efficiency)},
                      {"marginal_percent", json::Percent(point.marginal)}});
  }
  return {{"unit", scaling.counts_ranks ? "ranks" : "gpus"},
          {"fixed_batch",
           scaling.batch ? Out(scaling.batch == profile::Batch::kPerGpu ? "per-gpu" : "global") : Out(nullptr)},
          {"pays_up_to", json::Number(scaling.pays_up_to)},
          {"points", points}};
}

}  // namespace

std::string TerminalReport(const Comparison& comparison, bool colour) {
  text::Lines lines = Sources(comparison);
  lines.insert(lines.end(), {text::Paint(colour, "1", comparison.headline), ""});
  if (comparison.scaling) {
    AddTable(ScalingRows(*comparison.scaling), lines);
  }
  AddTable(MetricRows(comparison.runs), lines);
  for (const std::string& remark : Remarks(comparison)) {
    text::Wrap(remark, "", 0, lines);
  }
  lines.push_back("In " + Letter(comparison.runs.size() - 1) + ":");
  job::AddFindings(comparison.runs.back().findings, std::nullopt, colour, lines);
  return Join(lines, "\n") + "\n";
}

std::string JsonReport(const Comparison& comparison, const std::vector<profile::Verdict>& verdicts,
                       const Notes& notes) {
  using json::Out;
  Out out = {{"schema", 1},
             {"kind", "comparison"},
             {"headline", comparison.headline},
             {"runs", Out::array()},
             {"changes", Out::object()}};
  for (const JobSummary& run : comparison.runs) {
    out["runs"].push_back(Out{{"source", run.source}});
    json::AddSummary(run, std::nullopt, out["runs"].back());
  }
  for (const auto& [name, after] : comparison.runs.back().metrics.entries()) {
    const auto before = comparison.runs.front().metrics[name];
    out["changes"][name] = {
        {"before", json::Number(before)},
        {"after", json::Number(after)},
        {"change_percent", before > 0 && after ? json::Percent(*after / *before - 1) : Out(nullptr)}};
  }
  out["findings_gone"] = comparison.fixed;
  out["findings_new"] = comparison.appeared;
  out["scaling"] = comparison.scaling ? ScalingJson(*comparison.scaling) : Out(nullptr);
  out["gate"] = json::VerdictsOf(verdicts);
  json::AddNotes(notes, out);
  return json::Dump(out);
}

std::string HtmlReport(const Comparison& comparison, const Notes& notes) {
  return page::Document(
      {"Comparison", Counted(comparison.runs.size(), "run"), comparison.headline},
      page::List(Sources(comparison)) +
          page::Section("Scaling", comparison.scaling ? ScalingHtml(*comparison.scaling) : "") +
          page::Section("What changed", TableHtml(MetricRows(comparison.runs)) + page::List(Remarks(comparison))) +
          job::FindingsHtml(comparison.runs.back().findings, std::nullopt) +
          page::Section("What these figures rest on", page::List(wording::Caveats(notes))));
}

std::string TerminalReport(const JobSummary& saved, bool colour) {
  text::Lines lines{text::Paint(colour, "1", ForTerminal(saved.headline))};
  AddTable(MetricRows({saved}), lines);
  job::AddFindings(saved.findings, std::nullopt, colour, lines);
  return Join(lines, "\n") + "\n";
}

std::string JsonReport(const JobSummary& saved, const std::vector<profile::Verdict>& verdicts) {
  json::Out out = {{"schema", 1}, {"kind", "summary"}};
  json::AddSummary(saved, std::nullopt, out);
  out["gate"] = json::VerdictsOf(verdicts);
  return json::Dump(out);
}

std::string HtmlReport(const JobSummary& saved) {
  return page::Document({"Saved report", saved.source, saved.headline},
                        TableHtml(MetricRows({saved})) + job::FindingsHtml(saved.findings, std::nullopt));
}

}  // namespace unidle
