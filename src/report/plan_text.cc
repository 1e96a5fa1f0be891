#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/plan_parts.h"

namespace unidle {
namespace {

constexpr std::size_t kBestShown = 4;
constexpr std::size_t kFrontierShown = 6;
constexpr std::size_t kLosersShown = 5;

// The best few, and points spread along the frontier up to its far end.
std::vector<std::size_t> Shown(const std::vector<predict::Option>& options, bool details) {
  std::vector<std::size_t> shown;
  std::vector<std::size_t> frontier;
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (details || i < kBestShown) {
      shown.push_back(i);
    } else if (options[i].on_frontier) {
      frontier.push_back(i);
    }
  }
  const std::size_t count = std::min(frontier.size(), kFrontierShown);
  for (std::size_t i = 1; i <= count; ++i) {
    shown.push_back(frontier[i * frontier.size() / count - 1]);
  }
  return shown;
}

void AddOptions(const PlanView& view, bool details, bool colour, text::Lines& lines) {
  std::vector<text::Lines> rows{plan::Headings(view)};
  const std::vector<std::size_t> shown = Shown(view.plan.options, details);
  for (const std::size_t index : shown) {
    rows.push_back(plan::Cells(view, index));
  }
  for (std::size_t column = rows[0].size(); column-- > 0;) {
    if (std::all_of(rows.begin() + 1, rows.end(), [&](const text::Lines& row) { return row[column].empty(); })) {
      for (text::Lines& row : rows) {
        row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
      }
    }
  }
  text::Lines table = text::Table(rows);
  table[0] = text::Paint(colour, "2", table[0]);
  lines.emplace_back();
  lines.insert(lines.end(), table.begin(), table.end());
  text::Lines key;
  text::Wrap(plan::Key(view, shown), "", 0, key);
  for (const std::string& line : key) {
    lines.push_back(text::Paint(colour, "2", line));
  }
}

}  // namespace

std::string TerminalReport(const PlanView& view, bool details, bool colour) {
  const predict::Plan& plan = view.plan;
  text::Lines lines;
  text::Wrap(plan::Scope(view), "", 2, lines);
  text::Lines headline;
  text::Wrap(plan::Headline(view), "", 2, headline);
  lines.push_back(text::Paint(colour, "1", Join(headline, "\n")));
  if (!plan.options.empty()) {
    lines.emplace_back();
    for (const auto& [label, fact] : plan::Facts(view, plan.options[0])) {
      text::Wrap(fact, "  " + text::Padded(label, 9), 11, lines);
    }
  }
  if (plan.options.size() > 1) {
    AddOptions(view, details, colour, lines);
  }
  const auto section = [&](const char* title, bool has_lines) {
    if (has_lines) {
      lines.insert(lines.end(), {"", text::Paint(colour, "1", title)});
    }
  };
  section("What would make it fit", !plan.remedies.empty());
  for (const predict::Remedy& remedy : plan.remedies) {
    text::Wrap(plan::RemedyText(view, remedy), "  ", 4, lines);
    lines.push_back(text::Paint(colour, "36", "    " + ForTerminal(plan::RemedyCommand(view, remedy))));
  }
  section("Why not", !plan.losers.empty());
  const std::size_t losers = details ? plan.losers.size() : std::min(plan.losers.size(), kLosersShown);
  for (const predict::Loser& loser : std::span(plan.losers).first(losers)) {
    text::Wrap(loser.gpu->name + ": " + plan::WhyItLost(view, loser), "  ", 4, lines);
  }
  if (losers < plan.losers.size()) {
    lines.push_back(fmt::format("  and {} more (--details)", plan.losers.size() - losers));
  }
  const std::vector<Assumption> assumed = plan::Assumptions(view);
  section("Assumed", !assumed.empty());
  for (const Assumption& assumption : assumed) {
    text::Wrap(assumption.message, "  - ", 4, lines);
  }
  return Join(lines, "\n") + "\n";
}

std::string TerminalReport(std::span<const GpuModel> table) {
  std::vector<text::Lines> rows{{"GPU", "GiB", "TFLOPS", "held", "GB/s", "link", "$/h"}};
  for (const GpuModel& gpu : table) {
    rows.push_back({gpu.name, FormatAmount(gpu.UsableBytes() / kGibibyte), FormatAmount(gpu.half_tflops),
                    FormatPercent(gpu.sustained), FormatAmount(gpu.memory_gb_per_s),
                    gpu.link_gb_per_s > 0 ? FormatAmount(gpu.link_gb_per_s) : "PCIe",
                    gpu.usd_per_hour > 0 ? fmt::format("{:.2f}", gpu.usd_per_hour) : ""});
  }
  text::Lines lines = text::Table(rows);
  const std::size_t width = lines[0].size();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    lines[i] = text::Padded(lines[i], width) + "  " + (i == 0 ? "source" : text::Fit(table[i - 1].source));
  }
  return Join(lines, "\n") + "\n";
}

}  // namespace unidle
