#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/plural.h"
#include "report/comparison.h"
#include "report/line_chart.h"
#include "report/page.h"
#include "report/simulation_report.h"
#include "report/wording.h"

namespace unidle {
namespace {

using replay::Delays;
using replay::Verdict;

std::string TableOf(const Simulation& simulation, const std::vector<comparison::Block>& blocks) {
  std::string head = "<td></td>";
  for (const Verdict& verdict : simulation.verdicts) {
    head += R"(<th scope="col">)" + ForHtml(verdict.scenario.name) + "</th>";
  }
  std::string rows;
  for (const comparison::Block& block : blocks) {
    if (!block.title.empty()) {
      rows += fmt::format(R"(<tr><td class="text" colspan="{}"><b>{}</b></td></tr>)", simulation.verdicts.size() + 1,
                          ForHtml(block.title));
    }
    for (const comparison::Row& row : block.rows) {
      rows += "<tr>" + page::TextCell(row.label);
      for (const auto& [value, cell] : row.cells) {
        rows += page::Cell(value, ForHtml(cell));
      }
      rows += "</tr>";
    }
  }
  return fmt::format(R"(<div class="chart"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)", head,
                     rows);
}

comparison::Block MeansBy(const Simulation& simulation, std::string title,
                          std::vector<std::pair<std::string, Delays>> Verdict::* groups) {
  constexpr std::size_t kMostRows = 100;
  comparison::Block block{std::move(title)};
  for (const auto& [name, unused] : simulation.verdicts[0].*groups) {
    if (block.rows.size() == kMostRows) {
      break;
    }
    comparison::Row& row = block.rows.emplace_back(name);
    for (const Verdict& verdict : simulation.verdicts) {
      const auto found = std::ranges::find(verdict.*groups, name, &std::pair<std::string, Delays>::first);
      const auto mean = found == (verdict.*groups).end() ? std::nullopt : std::optional(found->second.mean);
      row.cells.emplace_back(mean, comparison::Length(mean.value_or(0)));
    }
  }
  block.title = block.rows.empty() ? "" : block.title;
  return block;
}

std::string LedgerBars(const Simulation& simulation) {
  double most = 0;
  Buckets any;
  for (const Verdict& verdict : simulation.verdicts) {
    most = std::max(most, verdict.ledger.hours.buckets.Sum());
    any.Add(verdict.ledger.hours.buckets);
  }
  std::string bars;
  for (const Verdict& verdict : most > 0 ? std::span(simulation.verdicts) : std::span<const Verdict>()) {
    bars += fmt::format(R"(<span>{}</span><span class="bar">)", ForHtml(verdict.scenario.name));
    for (const Bucket bucket : wording::kBucketOrder) {
      const double hours = verdict.ledger.hours.buckets[bucket];
      bars += fmt::format(R"(<i class="{}" style="width:{:.2f}%" title="{}: {}"></i>)", NameOf(bucket),
                          100 * hours / most, wording::Label(NameOf(bucket)), Plural(hours, "GPU-hour"));
    }
    bars += "</span>";
  }
  std::string keys;
  for (const Bucket bucket : wording::kBucketOrder) {
    keys += any[bucket] > 1e-6 ? page::Key(NameOf(bucket), wording::Label(NameOf(bucket))) : "";
  }
  return page::Figure("Where the GPU-hours go", keys, bars.empty() ? "" : R"(<div class="bars">)" + bars + "</div>");
}

// The longest hundredth is left out, since it would flatten the rest.
std::string Percentiles(std::string_view title, const std::vector<std::pair<std::string, const Delays*>>& all) {
  std::vector<charts::Series> series;
  double highest = 0;
  for (const auto& [label, delays] : all) {
    charts::Series& one = series.emplace_back(label, charts::SeriesStyle(series.size()));
    for (std::size_t percent = 0; percent + 1 < delays->percentiles.size(); ++percent) {
      highest = std::max(highest, one.points.emplace_back(percent, delays->percentiles[percent] / 3600).second);
    }
  }
  return page::Figure(title, charts::Legend(series),
                      charts::LineChart(series, {"Share of jobs, from the quickest", "%", 0, 99},
                                        {std::string(title), " h", 0, highest}));
}

std::string OverTime(const Simulation& simulation, const std::string& title, double Step::* hours) {
  const bool in_days = simulation.window.length() > std::chrono::days{3};
  const auto across = [&](Time time) { return Hours(time - simulation.window.from) / (in_days ? 24 : 1); };
  std::vector<charts::Series> series;
  double highest = 0;
  for (const Verdict& verdict : simulation.verdicts) {
    charts::Series& one = series.emplace_back(verdict.scenario.name, charts::SeriesStyle(series.size()));
    for (const Step& step : verdict.timeline) {
      const Time middle = step.span.from + step.span.length() / 2;
      highest =
          std::max(highest, one.points.emplace_back(across(middle), step.*hours / Hours(step.span.length())).second);
    }
  }
  const charts::Axis x{in_days ? "Days into the history" : "Hours into the history", "", 0,
                       across(simulation.window.to)};
  return page::Figure(title, charts::Legend(series), charts::LineChart(series, x, {title, " GPUs", 0, highest}));
}

std::string FidelitySection(const Simulation& simulation) {
  const auto& fidelity = simulation.verdicts[0].fidelity;
  if (!fidelity) {
    return page::Note(simulation.size_for_delay ? "Each scenario has the fewest nodes that keep the mean delay."
                                                : "The history has no waits to check the baseline against.");
  }
  return page::Section(
      "How closely the baseline follows what happened",
      "<p>" + ForHtml(comparison::FidelityText(*fidelity)) + "</p>" +
          Percentiles("Waits", {{"recorded", &fidelity->recorded}, {"baseline", &fidelity->replayed}}));
}

}  // namespace

std::string HtmlReport(const Simulation& simulation) {
  std::vector<std::pair<std::string, const Delays*>> delays;
  delays.reserve(simulation.verdicts.size());
  for (const Verdict& verdict : simulation.verdicts) {
    delays.emplace_back(verdict.scenario.name, &verdict.delays);
  }
  std::vector<std::string> basis = wording::Caveats(simulation.notes);
  basis.insert(
      basis.begin(),
      "These are estimates: the same jobs come at the same times in every scenario, though people would submit "
      "more to a quicker cluster. Delay is a job's waits plus any time that it ran beyond its recorded length.");
  return page::Document(
      {"Simulation", comparison::Scope(simulation), comparison::Headline(simulation), simulation.synthetic},
      FidelitySection(simulation) +
          page::Section("Side by side", LedgerBars(simulation) + TableOf(simulation, comparison::Blocks(simulation)) +
                                            page::List(comparison::Remarks(simulation))) +
          page::Section("Who waits",
                        Percentiles("Delay", delays) +
                            TableOf(simulation, {MeansBy(simulation, "Mean delay by size", &Verdict::by_size),
                                                 MeansBy(simulation, "By partition", &Verdict::by_partition)})) +
          page::Section("Over time", OverTime(simulation, "Asked for by waiting jobs", &Step::waiting) +
                                         OverTime(simulation, "Allocated", &Step::allocated)) +
          page::Section("What these figures rest on", page::List(basis)));
}

}  // namespace unidle
