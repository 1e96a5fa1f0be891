#include "report/html_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/charts.h"
#include "report/comparison.h"
#include "report/page.h"
#include "report/wording.h"

namespace unidle {
namespace {

using page::Cell;
using page::Figure;
using page::Key;
using page::List;
using page::Section;
using page::Table;

std::string Tiles(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  const Buckets& hours = ledger.total.hours.buckets;
  const Buckets& cost = ledger.total.cost.buckets;
  const double whole = wording::Whole(ledger);
  if (whole <= 0) {
    return "";
  }
  std::string html;
  const auto add = [&](std::string_view label, const std::string& value, const std::string& note) {
    html += page::Tile(label, value, note);
  };
  const auto add_share = [&](std::string_view label, double amount, double money) {
    add(label, FormatPercent(amount / whole), wording::Money(audit, money));
  };
  add(ledger.has_capacity ? "Paid for" : "Allocated", wording::Money(audit, cost.Sum()),
      wording::Amount(audit, whole) + (ledger.prices_assumed() ? ", at assumed prices" : ""));
  if (ledger.TelemetryCoverage() > 0) {
    add_share("Doing work", hours[Bucket::kWorking], cost[Bucket::kWorking]);
    add_share("Held by jobs, not working", Measured(hours) - hours[Bucket::kWorking],
              Measured(cost) - cost[Bucket::kWorking]);
  }
  if (hours[Bucket::kUnmeasured] > 0.01 * whole) {
    add_share("Held, not measured", hours[Bucket::kUnmeasured], cost[Bucket::kUnmeasured]);
  }
  if (ledger.has_capacity && ledger.has_allocation) {
    add_share("Free or down", whole - Allocated(hours), cost.Sum() - Allocated(cost));
  }
  return R"(<div class="tiles">)" + html + "</div>\n";
}

std::string LedgerTable(const Audit& audit) {
  const Ledger& ledger = audit.main().ledger;
  std::string rows;
  for (const Bucket bucket : wording::kBucketOrder) {
    const double amount = ledger.total.hours.buckets[bucket];
    if (amount < 1e-9) {
      continue;
    }
    std::vector<std::string> causes;
    for (const HoldCause cause : HoldCauses::Keys()) {
      if (bucket == Bucket::kHeldBack && ledger.held_back[cause] > 0) {
        causes.push_back(wording::Label(NameOf(cause)) + " " + FormatPercent(ledger.held_back[cause] / amount));
      }
    }
    const double cost = ledger.total.cost.buckets[bucket];
    rows += fmt::format(R"(<tr><td class="text">{}</td>{}{}{}<td class="text">{}{}</td><td class="text">{}</td></tr>)",
                        Key(NameOf(bucket), wording::Label(NameOf(bucket))), Cell(amount, FormatAmount(amount)),
                        Cell(amount, FormatPercent(amount / wording::Whole(ledger))),
                        Cell(cost, wording::Money(audit, cost)), wording::Meaning(bucket),
                        causes.empty() ? "" : " (" + Join(causes, ", ") + ")", wording::Remedy(bucket));
  }
  return rows.empty()
             ? ""
             : Table({"<Bucket", audit.period ? "GPU-hours" : "GPUs", "Share", "Cost", "<Meaning", "<Remedy"}, rows);
}

std::string Commands(const std::vector<std::string>& lines) {
  return lines.empty() ? "" : "<pre>" + ForHtml(Join(lines, "\n")) + "</pre>";
}

std::string GainText(const Audit& audit, const Finding& finding) {
  const std::string sentence = wording::Replayed(audit, finding);
  if (!finding.gain) {
    return sentence.empty() ? "" : page::Note(sentence);
  }
  return "<p>" + ForHtml(sentence) + "</p>" + Commands(wording::FurtherSettings(finding));
}

std::string Together(const Audit& audit) {
  if (!audit.replay || !audit.replay->together) {
    return "";
  }
  const Gain& gain = *audit.replay->together;
  return fmt::format(
             "<p><b>{}.</b> This is one replay of the history with every fix that helped, not the sum of their gains: "
             "{}.</p>",
             ForHtml(wording::GainSize(audit, gain)), ForHtml(gain.change)) +
         Commands(gain.settings) +
         (audit.replay->fidelity ? page::Note(comparison::FidelityText(*audit.replay->fidelity)) : "");
}

// The dashboard makes a link of each name that is marked so.
std::string Selectable(std::string_view kind, std::string_view name) {
  return fmt::format(R"(<span data-{0}="{1}">{1}</span>)", kind, ForHtml(name));
}

std::string EvidenceList(const Finding& finding) {
  std::vector<std::string> items;
  items.reserve(finding.evidence.size() + 2);
  for (const Evidence& item : finding.evidence) {
    items.push_back(ForHtml(item.text));
  }
  if (!finding.owners.empty()) {
    items.push_back(ForHtml("Owners: " + wording::Owners(finding, finding.owners.size()) + "."));
  }
  std::vector<std::string> jobs;
  jobs.reserve(finding.jobs.size());
  for (const std::string& job : finding.jobs) {
    jobs.push_back(Selectable("job", job));
  }
  if (!jobs.empty()) {
    items.push_back("Largest jobs: " + Join(jobs, ", ") + ".");
  }
  return items.empty() ? "" : "<ul><li>" + Join(items, "</li><li>") + "</li></ul>";
}

std::string Findings(const Audit& audit) {
  if (audit.findings.empty()) {
    return "<p>No findings in this input.</p>";
  }
  std::string html =
      R"(<p class="note">Largest first. Sizes can overlap (an idle job may also fail), so they do not add up.</p><ol class="findings">)";
  for (const Finding& finding : audit.findings) {
    html += fmt::format(
        R"(<li><details{}><summary><b>{}</b><span>{}</span></summary>{}<p>{}</p><pre>{}</pre>{}</details></li>)",
        &finding - audit.findings.data() < 3 ? " open" : "", ForHtml(finding.title),
        wording::Size(audit, finding) + (finding.gain ? "; " + wording::Back(*finding.gain) : ""),
        EvidenceList(finding), ForHtml(finding.advice), ForHtml(Join(finding.fix, "\n")), GainText(audit, finding));
  }
  return html + "</ol>";
}

std::string OverTime(const Audit& audit) {
  if (!audit.period || !audit.period->history.knows.dates) {
    return "";
  }
  const Audited& period = *audit.period;
  std::string buckets;
  for (const Bucket bucket : wording::kBucketOrder) {
    if (period.ledger.total.hours.buckets[bucket] > 1e-9) {
      buckets += Key(NameOf(bucket), wording::Label(NameOf(bucket)));
    }
  }
  const Rates rates = period.ledger.RatesOf(0, period.ledger.timeline.size());
  std::string lines;
  for (const auto& [name, rate] :
       {std::pair("allocation", rates.allocation), std::pair("occupation", rates.occupation),
        std::pair("utilization", rates.utilization), std::pair("fragmentation", rates.fragmentation)}) {
    if (rate) {
      lines += Key(name, fmt::format("{} {}", name, FormatPercent(*rate)));
    }
  }
  return Figure("GPUs by bucket", buckets, charts::StackedTimeline(period)) +
         Figure("Rates", lines, charts::RateLines(period)) +
         Figure("The queue", "GPUs that waiting jobs asked for.", charts::QueueTimeline(period)) +
         Figure("Allocation by node", "The stronger the colour, the more of the node's GPUs were held.",
                charts::HeatMap(period, charts::Heat::kAllocated)) +
         Figure("Kernel time by node",
                "The stronger the colour, the busier the held GPUs. Blank where none was measured.",
                charts::HeatMap(period, charts::Heat::kKernel));
}

std::string GroupRow(const Audit& audit, std::string_view dimension, const Group& group) {
  const Buckets& hours = group.hours.buckets;
  std::string bar;
  for (const Bucket bucket : wording::kBucketOrder) {
    if (hours[bucket] > 0.002 * hours.Sum()) {
      bar += fmt::format(R"(<i class="{}" style="flex:{:.3f}"></i>)", NameOf(bucket), hours[bucket] / hours.Sum());
    }
  }
  const auto measured = [&](double value) { return Measured(hours) > 0 ? std::optional(value) : std::nullopt; };
  const double working = Measured(hours) > 0 ? hours[Bucket::kWorking] / Measured(hours) : 0;
  const std::string name = IsOneOf(dimension, {"account", "user"}) && !group.name.empty()
                               ? Selectable(dimension, group.name)
                               : ForHtml(wording::GroupName(group));
  const std::optional<double> wait_s = group.wait_s.value();
  return fmt::format(
      R"(<tr><td class="text">{}</td>{}{}{}{}{}{}<td data-value="{:.4f}"><span class="bar">{}</span></td></tr>)", name,
      Cell(group.hours.allocated(), FormatAmount(group.hours.allocated())),
      Cell(group.cost.allocated(), wording::Money(audit, group.cost.allocated())),
      Cell(measured(working), FormatPercent(working)),
      Cell(measured(group.cost.buckets[Bucket::kIdle]), wording::Money(audit, group.cost.buckets[Bucket::kIdle])),
      Cell(static_cast<double>(group.runs), FormatAmount(static_cast<double>(group.runs))),
      Cell(wait_s, FormatDurationOf(wait_s.value_or(0))), working, bar);
}

std::string Groups(const Audit& audit) {
  constexpr std::size_t kMostRows = 500;
  constexpr std::array<std::string_view, kDimensionNames.size()> kTitles = {
      "User", "Account or namespace", "Partition", "Node", "GPU model", "Outcome", "Workload kind"};
  std::string html;
  for (std::size_t dimension = 0; dimension < kTitles.size(); ++dimension) {
    const std::vector<Group>& groups = audit.main().ledger.by[dimension];
    if (!audit.main().ledger.has_allocation ||
        std::ranges::all_of(groups, [](const Group& group) { return group.name.empty(); })) {
      continue;
    }
    std::string rows;
    for (const Group& group : std::span(groups).first(std::min(kMostRows, groups.size()))) {
      rows += GroupRow(audit, kDimensionNames[dimension], group);
    }
    const std::string first = fmt::format("<{}", kTitles[dimension]);
    html += fmt::format("<details data-by=\"{}\"{}><summary><b>{}</b><span>{}{}</span></summary>{}</details>\n",
                        kDimensionNames[dimension], html.empty() ? " open" : "", kTitles[dimension],
                        groups.size() > kMostRows ? "the largest 500 of " : "", groups.size(),
                        Table({first, audit.period ? "GPU-hours held" : "GPUs held", "Cost", "Working, of measured",
                               "Idle cost", "Runs", "Mean wait", "<Buckets"},
                              rows));
  }
  return html;
}

std::string Basis(const Audit& audit) {
  std::vector<std::string> prices;
  for (const PriceUsed& used : audit.main().ledger.prices) {
    prices.push_back(fmt::format("{} {}{}", used.model.empty() ? "unknown model" : used.model,
                                 FormatMoney(used.price.per_gpu_hour, audit.currency),
                                 used.price.assumed ? " (assumed)" : ""));
  }
  std::vector<std::string> items = wording::Caveats(audit.notes);
  if (!prices.empty()) {
    items.insert(items.begin(), "prices for a GPU-hour: " + Join(prices, ", "));
  }
  if (audit.period && wording::HasDates(*audit.period)) {
    items.emplace_back("times are in UTC");
  }
  for (std::string& item : items) {
    item = ToUpper(item[0]) + item.substr(1) + ".";
  }
  std::vector<std::string> sources;
  for (const Source& source : std::span(audit.sources).first(std::min<std::size_t>(audit.sources.size(), 50))) {
    sources.push_back(fmt::format("{}: {}, {}",
                                  source.name.substr(source.name.contains("://") ? 0 : source.name.rfind('/') + 1),
                                  source.format, Counted(static_cast<std::size_t>(source.records), "record")));
  }
  return List(items) + fmt::format("<details><summary><b>Sources</b><span>{}</span></summary>{}</details>",
                                   audit.sources.size(), List(sources));
}

}  // namespace

std::string HtmlReport(const Audit& audit) {
  const std::string coverage = wording::Coverage(audit);
  const std::string body = Tiles(audit) +
                           Section(audit.period ? "Where every GPU-hour went" : "Where every GPU is",
                                   charts::LedgerBar(audit) + LedgerTable(audit) +
                                       (coverage.empty() ? "" : R"(<p class="note">)" + coverage + ".</p>")) +
                           Section("What to do first", Findings(audit)) +
                           Section("What the fixes give back together", Together(audit)) +
                           Section("Over time", OverTime(audit)) + Section("Whose it was", Groups(audit)) +
                           Section("Waits, activity and failures", List(wording::Facts(audit))) +
                           Section("What these figures rest on", Basis(audit));
  return page::Document({"Audit", wording::Scope(audit), wording::Headline(audit), audit.synthetic}, body);
}

}  // namespace unidle
