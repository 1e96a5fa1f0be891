#include "ledger/fragmentation.h"

#include <algorithm>
#include <map>

namespace unidle {

FragmentationMeasure::FragmentationMeasure(const History& history, const Demand& demand, Span window) {
  // As in the paper: the most common shapes that cover 95% of tasks, where memory is no part of a shape.
  constexpr double kCovered = 0.95;
  constexpr std::size_t kMostShapes = 128;
  std::vector<double> per_request(demand.requests().size());
  double cpu_only = 0;
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    const Run& run = history.runs[i];
    const auto touches = [&](Span span) { return span.from <= window.to && span.to >= window.from; };
    if (run.origin == Origin::kTelemetry || !(touches(run.held()) || touches(run.waiting()))) {
      continue;
    }
    if (demand.RequestOf(i) != Demand::kNone) {
      per_request[demand.RequestOf(i)] += run.copies;
    } else {
      for (const Placement& part : history.PlacementsOf(run)) {
        cpu_only += history.nodes[part.node].gpus > 0 ? 1 : 0;
      }
    }
  }
  std::map<std::tuple<GpuUnits, std::int64_t, std::string_view>, Task> shapes;
  if (cpu_only > 0) {
    shapes[{}].weight = cpu_only;
  }
  double total = cpu_only;
  for (std::size_t i = 0; i < per_request.size(); ++i) {
    if (per_request[i] == 0) {
      continue;
    }
    const Request& request = demand.requests()[i];
    Task& task = shapes[{request.each.gpus, request.each.millicpus, history.Text(request.model)}];
    task = {request.each, &demand.ReachOf(i), task.weight + per_request[i] * static_cast<double>(request.nodes)};
    total += per_request[i] * static_cast<double>(request.nodes);
  }
  for (const auto& [shape, task] : shapes) {
    tasks_.push_back(task);
  }
  std::ranges::stable_sort(tasks_, std::greater(), &Task::weight);
  double kept = 0;
  std::size_t count = 0;
  while (count < std::min(tasks_.size(), kMostShapes) && kept < kCovered * total) {
    kept += tasks_[count++].weight;
  }
  tasks_.resize(count);
  for (Task& task : tasks_) {
    task.weight /= kept;
  }
}

double FragmentationMeasure::Of(Resources free, std::uint32_t group) const {
  const GpuUnits partly_free = free.gpus % kGpu;
  double expected = 0;
  for (const Task& task : tasks_) {
    const bool fits = task.reach != nullptr && task.reach->has_model[group] != 0 && free.gpus >= task.need.gpus &&
                      free.millicpus >= task.need.millicpus;
    const GpuUnits too_small = partly_free < std::min(task.need.gpus, kGpu) ? partly_free : 0;
    expected += task.weight * static_cast<double>(fits ? too_small : free.gpus);
  }
  return expected;
}

}  // namespace unidle
