#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace unidle::charts {

struct Series {
  std::string label;  // Text.
  std::string style;
  std::vector<std::pair<double, double>> points;  // By rising x.
};

struct Axis {
  std::string title;
  std::string unit;  // Follows each number.
  double from = 0;
  double to = 0;
};

// The style of the nth of several series.
std::string SeriesStyle(std::size_t index);
std::string Legend(const std::vector<Series>& series);
// Inline SVG. Points outside the axes are cut off.
std::string LineChart(const std::vector<Series>& series, const Axis& x, const Axis& y);
// A round step that cuts this length into about `parts`.
double RoundStep(double length, int parts);

}  // namespace unidle::charts
