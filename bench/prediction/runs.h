#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "predict/constants.h"

// The public tables of measured runs, each row as the engine would be asked about it.
namespace unidle::bench {

struct TimedRun {
  std::function<double(const predict::Constants&)> predict;
  double measured = 0;
  std::string group;  // Runs of one model, cluster and batch, among which a layout is chosen.
  std::string label;
  std::string range;  // Which of the product's ranges it falls under.
};

struct TimeTable {
  std::string source;  // What is left out together.
  std::string title;
  std::vector<TimedRun> runs;
  bool calibrates = true;
};

struct SizedRun {
  double predicted = 0;
  std::optional<double> measured;
  bool fits = false;
  bool fits_with_margin = false;
  bool ran = true;
  std::string label;
  double fullness = 0;  // The predicted share of the card.
};

struct MemoryTable {
  std::string title;
  bool sets_range = true;
  std::vector<SizedRun> runs;
};

struct Tables {
  std::vector<TimeTable> times;
  std::vector<MemoryTable> memories;
};

// Throws if a table cannot be read.
Tables ReadTables(const std::string& folder);

}  // namespace unidle::bench
