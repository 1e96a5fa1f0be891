#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/frontier_chart.h"
#include "report/page.h"
#include "report/plan_parts.h"
#include "report/wording.h"

namespace unidle {
namespace {

using predict::Option;

// A server without an amount of work is as fast as its tokens come.
double TimeOf(const PlanView& view, const Option& option) {
  const auto& served = option.estimate.served;
  if (served && !view.request.work) {
    return served->time.first_token_s + served->time.per_token_s * TokensPerWork(view.request).value_or(0);
  }
  return option.seconds.expected * plan::BasisOf(view).times;
}

std::string Frontier(const PlanView& view) {
  const plan::Basis basis = plan::BasisOf(view);
  const bool is_latency = view.plan.options[0].estimate.served && !view.request.work;
  std::vector<charts::Dot> dots;
  for (std::size_t i = 0; i < view.plan.options.size(); ++i) {
    const Option& option = view.plan.options[i];
    dots.push_back({TimeOf(view, option) / (is_latency ? 1 : 3600), option.cost.expected * basis.times,
                    std::to_string(i + 1), plan::Hardware(option) + ", " + option.offer.provider, option.on_frontier});
  }
  return page::Figure("Cost against time",
                      "Both scales are logarithmic. The line joins the options that nothing beats on both.",
                      charts::FrontierChart(dots, is_latency ? "Seconds for one request" : "Hours for " + basis.name,
                                            fmt::format("{} for {}", view.currency, basis.name)));
}

std::string Options(const PlanView& view) {
  std::string rows;
  std::vector<std::size_t> shown;
  for (std::size_t i = 0; i < view.plan.options.size(); ++i) {
    shown.push_back(i);
    const Option& option = view.plan.options[i];
    const text::Lines cells = plan::Cells(view, i);
    rows += "<tr>" + page::Cell(static_cast<double>(i), std::to_string(i + 1) + (option.on_frontier ? "*" : "")) +
            page::TextCell(plan::Hardware(option)) +
            page::TextCell(cells[1].empty() ? option.offer.provider : cells[1]) + page::TextCell(cells[2]) +
            page::Cell(option.estimate.memory.Device(), ForHtml(cells[3])) +
            page::Cell(TimeOf(view, option), ForHtml(cells[4])) +
            page::Cell(option.cost.expected * plan::BasisOf(view).times, ForHtml(cells[5])) + "</tr>";
  }
  text::Lines headings = plan::Headings(view);
  headings.insert(headings.begin() + 1, "GPUs");
  for (std::size_t i = 1; i < 4; ++i) {
    headings[i].insert(0, "<");
  }
  return page::Table({headings.begin(), headings.end()}, rows) + page::Note(plan::Key(view, shown));
}

std::string Pairs(std::string_view first, std::string_view second,
                  const std::vector<std::pair<std::string, std::string>>& pairs) {
  std::string rows;
  for (const auto& [label, text] : pairs) {
    rows += "<tr>" + page::TextCell(label) + page::TextCell(text) + "</tr>";
  }
  return rows.empty() ? "" : "<div class=\"prose\">" + page::Table({first, second}, rows) + "</div>";
}

}  // namespace

std::string HtmlReport(const PlanView& view) {
  const predict::Plan& plan = view.plan;
  std::string body;
  if (!plan.options.empty()) {
    body += Pairs("<option 1", "<estimate (range)", plan::Facts(view, plan.options[0]));
  }
  if (plan.options.size() > 1) {
    body += page::Section("Options", Frontier(view) + Options(view));
  }
  std::string remedies;
  for (const predict::Remedy& remedy : plan.remedies) {
    remedies += fmt::format("<p>{}</p><pre>{}</pre>", ForHtml(plan::RemedyText(view, remedy)),
                            ForHtml(plan::RemedyCommand(view, remedy)));
  }
  std::vector<std::pair<std::string, std::string>> losers;
  std::vector<std::string> assumed;
  std::ranges::transform(plan.losers, std::back_inserter(losers),
                         [&](const auto& loser) { return std::pair(loser.gpu->name, plan::WhyItLost(view, loser)); });
  std::ranges::transform(plan::Assumptions(view), std::back_inserter(assumed), &Assumption::message);
  body += page::Section("What would make it fit", remedies) +
          page::Section("Why not", Pairs("<GPU", "<because", losers)) + page::Section("Assumed", page::List(assumed)) +
          page::Section("What these figures rest on", page::List(wording::Caveats(view.notes)));
  return page::Document({"Plan", plan::Scope(view), plan::Headline(view)}, body);
}

}  // namespace unidle
