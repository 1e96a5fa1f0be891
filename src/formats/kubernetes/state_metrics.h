#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace unidle {

struct Records;
using Labels = std::map<std::string, std::string, std::less<>>;

// Rebuilds the history of pods and nodes from kube-state-metrics. Keeps a summary of each series, not its samples.
class StateMetrics {
 public:
  struct Series {
    std::string metric;
    Labels labels;
    Span seen = kNever;     // From the first sample to the last.
    Span nonzero = kNever;  // The same, of samples above zero.
    double highest = 0;
    std::vector<Span> raised;  // For the series that mark a node as down: its stretches above zero.
    bool marks_outage = false;
    Maybe<Time> previous;
    bool previous_raised = false;
  };

  // The series to add samples to, or null for a metric that is not used.
  Series* Find(std::string_view metric, const Labels& labels);
  void Add(Series& series, Maybe<Time> time, double value);
  // Adds the runs, nodes and outages that the series describe.
  void MoveInto(Records& records);

 private:
  std::map<std::string, Series> series_;
  Duration step_ = Duration::max();  // The shortest gap between two samples of a series.
  Span seen_ = kNever;
};

}  // namespace unidle
