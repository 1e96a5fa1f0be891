#include <algorithm>
#include <cmath>

#include "predict/estimate.h"
#include "predict/layouts.h"
#include "predict/training_memory.h"

namespace unidle::predict {
namespace {

constexpr std::size_t kMostFailedReplays = 6;

struct Candidate {
  Layout layout;
  RoughPeak peak;
  StepTime step;
  bool has_margin = false;
  double rank = 0;  // Seconds for each sample.
};

// A layout that asks more of the user's code has to win by more than a hair.
double Handicap(const Layout& layout) {
  const int kinds =
      (layout.tp > 1 ? 1 : 0) + (layout.pp > 1 ? 1 : 0) + (layout.cp > 1 ? 1 : 0) + (layout.ep > 1 ? 1 : 0);
  return 1 + 0.02 * kinds;
}

Estimate Replayed(const Job& job, const Candidate& candidate, const Machine& machine,
                  const std::optional<Calibration>& calibration) {
  MemoryTrace trace = TraceTraining(job, candidate.peak.stage);
  Estimate estimate{.layout = job.layout,
                    .precision = job.recipe.precision,
                    .memory_error = kMemoryError,
                    .step = candidate.step,
                    .time_error = candidate.step.IsOverheadBound() ? kOverheadBoundStepError : kStepError,
                    .work_per_step = job.layout.GlobalBatch(),
                    .model_flops = ModelFlops(job)};
  if (calibration) {
    ApplyCalibration(*calibration, trace);
    ApplyCalibration(*calibration, machine.gpus, estimate);
  }
  estimate.memory = Fit(trace, job.recipe.allocator, *machine.gpu, ContextBytes(job.layout));
  estimate.has_margin = HasMargin(estimate.memory);
  estimate.layout.stages.clear();
  for (const Job::Stage& stage : job.Stages()) {
    estimate.layout.stages.push_back(static_cast<int>(stage.end - stage.begin));
  }
  return estimate;
}

}  // namespace

Verdict Judge(const Training& training, const Machine& machine, const std::optional<Calibration>& calibration,
              std::size_t wanted) {
  Recipe recipe = training.recipe;
  if (machine.gpu->PeakFlops(recipe.precision) == 0) {
    if (training.precision_given) {
      return {.refusal = {Reason::kPrecision, std::string(NameOf(recipe.precision))}};
    }
    recipe.precision = NumberType::kFp16;
  }
  const double capacity = machine.gpu->UsableBytes();
  const double scale = calibration ? calibration->memory : 1;
  const bool is_whole = training.given.IsWhole();
  double least = INFINITY;
  std::vector<Candidate> candidates;
  const std::string obstacle = ForEachLayout(training, machine, [&](const Layout& layout) {
    const Job job{training.network, recipe, layout};
    const RoughPeak peak = RoughTrainingPeak(job);
    const double need = peak.bytes * scale + ContextBytes(layout);
    if (need > capacity && !is_whole) {
      least = std::min(least, need);
      return false;
    }
    const StepTime step = TimeStep(job, machine, {});
    candidates.push_back({layout, peak, step, need + peak.bytes * scale * (kMargin - 1) <= capacity,
                          step.Total() / layout.GlobalBatch() * Handicap(layout)});
    return true;
  });
  if (!obstacle.empty()) {
    return {.refusal = {Reason::kLayout, obstacle}};
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& c) { return std::pair(!c.has_margin, c.rank); });
  Verdict verdict;
  std::vector<Estimate> tight;
  std::size_t failed = 0;
  for (const Candidate& candidate : candidates) {
    Estimate estimate = Replayed({training.network, recipe, candidate.layout}, candidate, machine, calibration);
    if (estimate.memory.fits || is_whole) {
      (estimate.has_margin ? verdict.estimates : tight).push_back(std::move(estimate));
    } else {
      least = std::min(least, estimate.memory.Device());
      failed += candidate.has_margin ? 0 : 1;
    }
    const std::size_t found = verdict.estimates.size() + (candidate.has_margin ? 0 : tight.size());
    if (found >= wanted || failed > kMostFailedReplays) {
      break;
    }
  }
  std::ranges::move(tight, std::back_inserter(verdict.estimates));
  verdict.estimates.resize(std::min(wanted, verdict.estimates.size()));
  if (wanted == 1 && !verdict.estimates.empty() && verdict.estimates[0].step.IsOverheadBound()) {
    // A slower layout may have the better slow end.
    const auto is_steady = [](const Candidate& c) { return c.has_margin && !c.step.IsOverheadBound(); };
    if (const auto steady = std::ranges::find_if(candidates, is_steady); steady != candidates.end()) {
      verdict.estimates.push_back(Replayed({training.network, recipe, steady->layout}, *steady, machine, calibration));
    }
  }
  verdict.refusal = {.reason = Reason::kMemory, .amount = least};
  return verdict;
}

}  // namespace unidle::predict
