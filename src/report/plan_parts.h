#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "report/plan_report.h"
#include "report/text.h"

// The figures and the words that a plan's three reports share.
namespace unidle::plan {

using predict::Option;

template <typename Names, typename Enum>
std::string_view Named(const Names& names, Enum value) {
  return names[static_cast<std::size_t>(value)];
}

std::string Short(double count);  // 70.6B
std::string Time(double seconds);
std::string Money(const PlanView& view, double amount);

// What times and costs are for: all the work, or else a round amount of it.
struct Basis {
  std::string name;  // "the job" or "1B tokens".
  double times = 1;  // Of an option's own figures.
};
Basis BasisOf(const PlanView& view);

std::optional<double> Mfu(const Option& option);
std::optional<double> PerSecond(const Option& option, std::optional<double> per_work);
// What the process holds of the card.
predict::Range DeviceBytes(const Option& option);

std::string Scope(const PlanView& view);
std::string Headline(const PlanView& view);
std::string Hardware(const Option& option);
std::string LayoutFlags(const PlanView& view, const Option& option);
// Labelled lines about one option.
std::vector<std::pair<std::string, std::string>> Facts(const PlanView& view, const Option& option);
text::Lines Headings(const PlanView& view);
text::Lines Cells(const PlanView& view, std::size_t index);
// What the marks in those cells mean.
std::string Key(const PlanView& view, const std::vector<std::size_t>& shown);  // Of a table of these options.
std::string WhyItLost(const PlanView& view, const predict::Loser& loser);
std::string RemedyText(const PlanView& view, const predict::Remedy& remedy);
// The same question with the remedy, for a shell.
std::string RemedyCommand(const PlanView& view, const predict::Remedy& remedy);
// The workload's, and those of the first option's prices.
std::vector<Assumption> Assumptions(const PlanView& view);

}  // namespace unidle::plan
