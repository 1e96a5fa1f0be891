#include "report/job_parts.h"

#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "profile/changes.h"
#include "report/page.h"

namespace unidle::job {
namespace {

constexpr const char* kNothing = "No findings: nothing that was measured is worth a change.";

std::string SavingText(const Diagnosis& finding, const std::optional<Cost>& cost) {
  if (!finding.saving) {
    return "";
  }
  const Saving& saving = *finding.saving;
  const auto range = [&](const auto& format) {
    if (format(saving.low) == format(saving.high)) {
      return format(saving.high);
    }
    return (saving.low < 0.001 ? "up to " : format(saving.low) + " to ") + format(saving.high);
  };
  std::string text = "saves " + range(FormatPercent);
  if (cost) {
    text += ", " +
            range([&](double share) { return FormatMoney(share * cost->PerDay(saving.of_gpus), cost->currency); }) +
            " a day" + (saving.of_gpus ? " on " + Counted(static_cast<std::size_t>(*saving.of_gpus), "GPU") : "");
  }
  return text;
}

std::string EvidenceText(const Diagnosis& finding) {
  std::vector<std::string> facts;
  std::ranges::transform(finding.evidence, std::back_inserter(facts), &Evidence::text);
  return Join(facts, "; ");
}

std::string Footnote(const std::optional<Cost>& cost) {
  std::string text = "Savings are estimates, as shares of the job's time, and do not add up.";
  if (cost) {
    text += fmt::format(" Money is for {} at {}{} a GPU-hour{}.", Counted(static_cast<std::size_t>(cost->gpus), "GPU"),
                        cost->price.assumed ? "an assumed " : "", FormatMoney(cost->price.per_gpu_hour, cost->currency),
                        cost->price.assumed ? "; set --price" : "");
  }
  return text + " To measure a change, with this run's report or traces as BEFORE:";
}

std::string CommandHtml(const std::string& command) {
  return command.empty() ? "" : "<pre>" + ForHtml(command) + "</pre>";
}

std::string Basis(const std::string& basis) {
  return basis == "shapes" ? "from shapes" : (basis == "model" ? "from the model's size" : "as stated");
}

}  // namespace

std::optional<Cost> CostOf(const PriceList& prices, const std::string& gpu_model, double gpus) {
  return gpus > 0 ? std::optional(Cost{gpus, prices.For(gpu_model), prices.currency()}) : std::nullopt;
}

std::string EfficiencyText(const profile::Efficiency& efficiency) {
  std::vector<std::string> parts;
  if (efficiency.flops) {
    const std::string rate = FormatAmount(*efficiency.flops / 1e12) + " TFLOP/s";
    parts.push_back(efficiency.mfu()
                        ? fmt::format("MFU {} ({} of {}, {})", FormatPercent(*efficiency.mfu()), rate,
                                      FormatAmount(*efficiency.peak_flops / 1e12), Basis(efficiency.flops_basis))
                        : rate + " " + Basis(efficiency.flops_basis));
  }
  if (efficiency.mbu()) {
    parts.push_back(fmt::format("MBU {} ({})", FormatPercent(*efficiency.mbu()), Basis(efficiency.bytes_basis)));
  }
  return Join(parts, "; ");
}

void AddFindings(const std::vector<Diagnosis>& findings, const std::optional<Cost>& cost, bool colour,
                 text::Lines& lines) {
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const Diagnosis& finding = findings[i];
    lines.push_back(text::Paint(colour, "1", fmt::format("{}. {}", i + 1, ForTerminal(finding.title))) +
                    text::Paint(colour, "2", " [" + ForTerminal(finding.id) + "]"));
    text::Wrap(EvidenceText(finding), "   ", 3, lines);
    if (finding.saving) {
      lines.push_back(text::Paint(colour, "32", "   A fix " + SavingText(finding, cost)));
    }
    // Never wrapped, so that a change can be copied or searched for.
    for (const CodeChange& change : finding.changes) {
      lines.push_back("   - " + ForTerminal(change.text));
    }
    if (const std::string command = profile::CommandFor(finding); !command.empty()) {
      lines.push_back(text::Paint(colour, "36", "     " + command));
    }
  }
  text::Wrap(findings.empty() ? kNothing : Footnote(cost), "", 0, lines);
  if (!findings.empty()) {
    lines.push_back(text::Paint(colour, "36", std::string("  ") + profile::kMeasureAgain));
  }
}

std::string FindingsHtml(const std::vector<Diagnosis>& findings, const std::optional<Cost>& cost) {
  std::string items;
  for (const Diagnosis& finding : findings) {
    std::vector<std::string> changes;
    std::ranges::transform(finding.changes, std::back_inserter(changes), &CodeChange::text);
    items += fmt::format("<li><details open><summary><b>{}</b><span>{}</span></summary>{}{}{}</details></li>",
                         ForHtml(finding.title), ForHtml(SavingText(finding, cost)),
                         page::Note(finding.id + ": " + EvidenceText(finding)), page::List(changes),
                         CommandHtml(profile::CommandFor(finding)));
  }
  return page::Section("What to change", items.empty()
                                             ? page::Note(kNothing)
                                             : R"(<ol class="findings">)" + items + "</ol>" +
                                                   page::Note(Footnote(cost)) + CommandHtml(profile::kMeasureAgain));
}

std::string MetricText(std::string_view name, std::optional<double> value) {
  if (!value) {
    return "unknown";
  }
  return name.ends_with("_percent") ? FormatPercent(*value / 100) : FormatAmount(*value);
}

std::string PercentTile(std::string_view label, std::optional<double> ratio, std::string_view note) {
  return ratio ? page::Tile(label, ForHtml(FormatPercent(*ratio)), note) : "";
}

}  // namespace unidle::job
