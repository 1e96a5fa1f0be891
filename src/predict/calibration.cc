#include <fmt/core.h>

#include <algorithm>

#include "base/amounts.h"
#include "predict/estimate.h"

namespace unidle::predict {
namespace {

constexpr double kLargestFactor = 4;
constexpr double kStarvedShare = 0.05;

}  // namespace

Result<Calibration> Calibrate(const Request& request, const MeasuredRun& run, const GpuModel& gpu) {
  auto workload = request.workload;
  if (auto* training = std::get_if<Training>(&workload)) {
    Given& given = training->given;
    if (!given.micro_batch) {
      return InputError("--calibrate needs the measured run's --micro-batch, and its other settings as flags");
    }
    given.tp = given.tp.value_or(1);
    given.pp = given.pp.value_or(1);
    given.zero = given.zero.value_or(0);
    given.recompute = given.recompute.value_or(Recompute::kNone);
  } else if (std::holds_alternative<Serving>(workload)) {
    return InputError("--calibrate works for training, and not with --serve");
  }
  const int per_node = std::min(run.gpus, 8);
  const Machine machine{&gpu, run.gpus, per_node, UsualNetworkBytesPerSecond(gpu, per_node)};
  const Verdict verdict = std::visit([&](const auto& each) { return Judge(each, machine, std::nullopt, 1); }, workload);
  if (verdict.estimates.empty()) {
    return InputError(fmt::format("--calibrate: these settings cannot be those of a run on {} x {} ({})", run.gpus,
                                  gpu.name, verdict.refusal.detail));
  }
  const Estimate& predicted = verdict.estimates[0];
  Calibration calibration{run, run.step_s * (1 - run.waiting_share) / predicted.step.Total(),
                          run.allocated_bytes ? *run.allocated_bytes / predicted.memory.peaks.allocated : 1};
  if (run.waiting_share > kStarvedShare) {
    calibration.least_s_per_work = run.step_s * run.gpus / predicted.work_per_step;
  }
  if (std::max({calibration.time, 1 / calibration.time, calibration.memory, 1 / calibration.memory}) > kLargestFactor) {
    return InputError(fmt::format(
        "--calibrate: the run worked {} a step and held {}, where {} and {} are predicted. That is too far off to be "
        "the same job; check the settings",
        FormatSeconds(run.step_s * (1 - run.waiting_share)),
        run.allocated_bytes ? FormatBytes(*run.allocated_bytes) : "an unknown amount",
        FormatSeconds(predicted.step.Total()), FormatBytes(predicted.memory.peaks.allocated)));
  }
  return calibration;
}

void ApplyCalibration(const Calibration& calibration, int gpus, Estimate& estimate) {
  StepTime& step = estimate.step;
  for (double* part : {&step.forward, &step.backward, &step.optimizer, &step.communication, &step.bubble, &step.host}) {
    *part *= calibration.time;
  }
  step.host += std::max(0.0, calibration.least_s_per_work * estimate.work_per_step / gpus - step.Total());
}

void ApplyCalibration(const Calibration& calibration, MemoryTrace& trace) {
  for (MemoryTrace::Tensor& tensor : trace.tensors) {
    tensor.bytes *= calibration.memory;
  }
}

}  // namespace unidle::predict
