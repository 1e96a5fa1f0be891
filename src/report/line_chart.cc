#include "report/line_chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/page.h"

namespace unidle::charts {
namespace {

constexpr double kWidth = 1000;
constexpr double kHeight = 250;
constexpr double kLeft = 84;
constexpr double kTop = 10;
constexpr double kInner = kWidth - kLeft - 30;

double Share(const Axis& axis, double value) { return (value - axis.from) / (axis.to - axis.from); }

template <typename Visit>
void ForEachTick(const Axis& axis, int parts, Visit visit) {
  const double step = RoundStep(axis.to - axis.from, parts);
  for (auto i = std::llround(std::ceil(axis.from / step)); static_cast<double>(i) * step <= axis.to * 1.0001; ++i) {
    const double value = static_cast<double>(i) * step;
    visit(Share(axis, value), FormatAmount(value) + axis.unit);
  }
}

}  // namespace

double RoundStep(double length, int parts) {
  const double rough = std::max(length, 1e-3) / parts;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  double step = power;
  for (const double factor : {2.0, 2.5, 5.0, 10.0}) {
    step = step < rough * 0.999 ? power * factor : step;
  }
  return step;
}

std::string SeriesStyle(std::size_t index) { return fmt::format("series{}", index % 8); }

std::string Legend(const std::vector<Series>& series) {
  std::string keys;
  for (const Series& one : series) {
    keys += page::Key(one.style, ForHtml(one.label));
  }
  return keys;
}

std::string LineChart(const std::vector<Series>& series, const Axis& x, const Axis& y) {
  if (x.to <= x.from || y.to <= y.from) {
    return "";
  }
  std::string body;
  ForEachTick(y, 5, [&](double share, const std::string& label) {
    const double at = kTop + kHeight * (1 - share);
    body += fmt::format(R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                        kLeft, at, kInner, kLeft - 8, at + 4, label);
  });
  ForEachTick(x, 10, [&](double share, const std::string& label) {
    body += fmt::format(
        R"(<path class="tick" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
        kLeft + kInner * share, kTop + kHeight, kTop + kHeight + 19, label);
  });
  body += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", kLeft + kInner / 2, kTop + kHeight + 38,
                      ForHtml(x.title));
  // An inner drawing clips what falls outside it.
  body += fmt::format(R"(<svg x="{}" y="{}" width="{}" height="{}">)", kLeft, kTop - 1, kInner, kHeight + 2);
  for (const Series& one : series) {
    std::string path;
    for (const auto& [across, up] : one.points) {
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? "M" : "L", kInner * Share(x, across),
                          1 + kHeight * (1 - Share(y, up)));
    }
    body +=
        fmt::format(R"(<path class="line {}" d="{}"><title>{}</title></path>)", one.style, path, ForHtml(one.label));
  }
  return fmt::format(R"(<div class="chart"><svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg></svg></div>)",
                     kWidth, kTop + kHeight + 44, ForHtml(y.title + " against " + x.title), body);
}

}  // namespace unidle::charts
