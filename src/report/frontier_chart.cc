#include "report/frontier_chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"

namespace unidle::charts {
namespace {

constexpr double kLeft = 84;
constexpr double kTop = 24;
constexpr double kInner = 886;
constexpr double kHeight = 320;

class LogScale {
 public:
  LogScale(const std::vector<Dot>& dots, double Dot::* value)
      : from_(std::log10(std::ranges::min(dots, {}, value).*value) - 0.1),
        to_(std::log10(std::ranges::max(dots, {}, value).*value) + 0.1) {}

  [[nodiscard]] double Share(double value) const { return (std::log10(value) - from_) / (to_ - from_); }

  [[nodiscard]] std::vector<double> Ticks() const {
    const double decades = to_ - from_;
    const std::vector<double> steps =
        decades > 4 ? std::vector{1.0}
                    : (decades > 1 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0});
    std::vector<double> ticks;
    for (auto power = std::lround(std::floor(from_)); static_cast<double>(power) <= to_; ++power) {
      for (const double step : steps) {
        if (const double tick = step * std::pow(10, power); Share(tick) >= 0 && Share(tick) <= 1) {
          ticks.push_back(tick);
        }
      }
    }
    return ticks;
  }

 private:
  double from_;
  double to_;
};

std::string Label(double value) {
  const int decimals = value > 0 && value < 1e-4 ? static_cast<int>(std::ceil(-std::log10(value) - 1e-9)) : 0;
  if (decimals > 0) {
    return fmt::format("{:.{}f}", value, decimals);
  }
  return value < 10 ? fmt::format("{:g}", value) : FormatAmount(value);
}

}  // namespace

std::string FrontierChart(std::vector<Dot> dots, const std::string& x_title, const std::string& y_title) {
  if (dots.empty() ||
      !std::ranges::all_of(dots, [](const Dot& dot) { return std::isnormal(dot.x) && std::isnormal(dot.y); })) {
    return "";
  }
  const LogScale across(dots, &Dot::x);
  const LogScale up(dots, &Dot::y);
  const auto x_of = [&](double value) { return kLeft + kInner * across.Share(value); };
  const auto y_of = [&](double value) { return kTop + kHeight * (1 - up.Share(value)); };
  std::string body = fmt::format(R"(<text x="0" y="12">{}</text><text x="{}" y="{}" text-anchor="middle">{}</text>)",
                                 ForHtml(y_title), kLeft + kInner / 2, kTop + kHeight + 38, ForHtml(x_title));
  for (const double tick : up.Ticks()) {
    body += fmt::format(R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                        kLeft, y_of(tick), kInner, kLeft - 8, y_of(tick) + 4, Label(tick));
  }
  for (const double tick : across.Ticks()) {
    body += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}v{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
        x_of(tick), kTop, kHeight, kTop + kHeight + 19, Label(tick));
  }
  std::ranges::sort(dots, {}, &Dot::x);
  std::string line;
  std::string marks;
  for (const Dot& dot : dots) {
    line += dot.on_frontier ? fmt::format("{}{:.1f} {:.1f}", line.empty() ? "M" : "L", x_of(dot.x), y_of(dot.y)) : "";
    marks += fmt::format(R"(<circle class="dot {}" cx="{:.1f}" cy="{:.1f}" r="5"><title>{}: {}</title></circle>)",
                         dot.on_frontier ? "series0" : "series6", x_of(dot.x), y_of(dot.y), ForHtml(dot.label),
                         ForHtml(dot.title));
    if (dot.on_frontier) {
      // Below and to the left nothing lies, or it would beat this dot.
      marks += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="end">{}</text>)", x_of(dot.x) - 4,
                           y_of(dot.y) + 16, ForHtml(dot.label));
    }
  }
  return fmt::format(
      R"(<div class="chart"><svg viewBox="0 0 1000 {}" role="img" aria-label="{}">{}<path class="line series0" d="{}"/>{}</svg></div>)",
      kTop + kHeight + 44, ForHtml(y_title + " against " + x_title), body, line, marks);
}

}  // namespace unidle::charts
