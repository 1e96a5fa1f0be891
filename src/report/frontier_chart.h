#pragma once

#include <string>
#include <vector>

namespace unidle::charts {

struct Dot {
  double x = 0;
  double y = 0;
  std::string label;  // These two are text.
  std::string title;
  bool on_frontier = false;
};

// Inline SVG on logarithmic axes. Nothing if a figure is not above 0.
std::string FrontierChart(std::vector<Dot> dots, const std::string& x_title, const std::string& y_title);

}  // namespace unidle::charts
