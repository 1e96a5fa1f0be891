#include "profile/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"

namespace unidle::profile {
namespace {

constexpr double kLeastMarginal = 0.5;

bool AllHave(const std::vector<JobSummary>& runs, std::string_view metric) {
  return std::ranges::all_of(runs, [&](const JobSummary& run) { return run.metrics[metric] > 0; });
}

// With a fixed batch on each GPU, each computes as long in a step as before. With a fixed global batch, less.
Batch InferBatch(const Metrics& few, const Metrics& many, double factor) {
  const auto compute = [](const Metrics& m) {
    return *m["step_ms"] * m["compute_percent"].value_or(m["cpu_operator_percent"].value_or(0));
  };
  return compute(many) > 0 && compute(few) / compute(many) > std::sqrt(factor) ? Batch::kGlobal : Batch::kPerGpu;
}

std::optional<Scaling> ScalingOf(const std::vector<JobSummary>& runs, std::optional<Batch> stated) {
  Scaling scaling{.counts_ranks = !AllHave(runs, "gpus")};
  const char* unit = scaling.counts_ranks ? "ranks" : "gpus";
  if (!AllHave(runs, unit) || !AllHave(runs, "step_ms")) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    scaling.points.push_back({i, *runs[i].metrics[unit]});
  }
  std::vector<ScalingPoint>& points = scaling.points;
  std::ranges::stable_sort(points, {}, &ScalingPoint::gpus);
  if (std::ranges::adjacent_find(points, {}, &ScalingPoint::gpus) != points.end()) {
    return std::nullopt;
  }
  const Metrics& base = runs[points[0].run].metrics;
  if (stated || !AllHave(runs, "samples_per_s")) {
    scaling.batch =
        stated.value_or(InferBatch(base, runs[points.back().run].metrics, points.back().gpus / points[0].gpus));
    scaling.batch_inferred = !stated;
  }
  const auto throughput = [&](const Metrics& metrics) {
    return scaling.batch ? (scaling.batch == Batch::kPerGpu ? *metrics[unit] : 1) / *metrics["step_ms"]
                         : *metrics["samples_per_s"];
  };
  bool pays = true;
  for (std::size_t i = 0; i < points.size(); ++i) {
    ScalingPoint& point = points[i];
    point.speedup = throughput(runs[point.run].metrics) / throughput(base);
    point.efficiency = point.speedup * points[0].gpus / point.gpus;
    if (i > 0) {
      point.marginal = (point.speedup - points[i - 1].speedup) * points[0].gpus / (point.gpus - points[i - 1].gpus);
      pays &= point.marginal >= kLeastMarginal;
    }
    scaling.pays_up_to = pays ? point.gpus : scaling.pays_up_to;
  }
  return scaling;
}

std::vector<std::string> OnlyIn(const JobSummary& run, const JobSummary& other) {
  std::vector<std::string> ids;
  for (const Diagnosis& finding : run.findings) {
    if (std::ranges::count(other.findings, finding.id, &Diagnosis::id) == 0) {
      ids.push_back(finding.id);
    }
  }
  return ids;
}

std::string Headline(const Comparison& comparison) {
  if (const std::optional<Scaling>& scaling = comparison.scaling) {
    const std::string count =
        Counted(static_cast<std::size_t>(scaling->pays_up_to), scaling->counts_ranks ? "rank" : "GPU");
    return scaling->pays_up_to == scaling->points.back().gpus ? "Scaling still pays at " + count
                                                              : "Scaling stops paying after " + count;
  }
  const auto before = comparison.runs.front().metrics["step_ms"];
  const auto after = comparison.runs.back().metrics["step_ms"];
  if (!(before > 0) || !after) {
    return "Step times cannot be compared, since a run has no steps";
  }
  const double change = *after / *before - 1;
  return fmt::format("A step went from {} to {}, {}", FormatSeconds(*before / 1e3), FormatSeconds(*after / 1e3),
                     std::abs(change) < 0.005
                         ? "about the same"
                         : FormatPercent(std::abs(change)) + (change < 0 ? " shorter" : " longer"));
}

}  // namespace

Comparison Compare(std::vector<JobSummary> runs, std::optional<Batch> batch) {
  Comparison comparison{.runs = std::move(runs)};
  comparison.scaling = ScalingOf(comparison.runs, batch);
  comparison.fixed = OnlyIn(comparison.runs.front(), comparison.runs.back());
  comparison.appeared = OnlyIn(comparison.runs.back(), comparison.runs.front());
  comparison.headline = Headline(comparison);
  return comparison;
}

}  // namespace unidle::profile
