#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/amounts.h"
#include "predict/estimate.h"

namespace unidle::predict {
namespace {

using Kind = Operator::Kind;

double ConvolutionSeconds(const Operator& op, const Device& device) {
  if (op.depthwise) {
    // Each output reads its whole window through the cache, with no tensor cores to help.
    return device.Vector(4 * op.flops, 2 * op.bytes);
  }
  // Tensor cores work on channels last, so cuDNN transposes other tensors on the way in and out.
  const bool transposes = !op.channels_last && op.type != NumberType::kFp32;
  return device.Matmul({op.m, op.n, op.k, op.batch}, op.type, op.bytes) +
         (transposes ? device.Stream(2 * op.bytes, 2) : 0);
}

double KernelSeconds(const Operator& op, const Device& device) {
  switch (op.kind) {
    case Kind::kMatmul:
      return device.Matmul({op.m, op.n, op.k, op.batch}, op.type, op.bytes);
    case Kind::kConvolution:
      return ConvolutionSeconds(op, device);
    case Kind::kAttention:
      return device.Attention(op.flops, op.bytes, op.n, op.k, op.type);
    case Kind::kTransfer:
      return device.OverPcie(op.bytes);
    default:
      return device.Pointwise(op.bytes, 1);
  }
}

StepTime TimeRecorded(const Recording& recording, const Machine& machine, bool adds_replicas) {
  const Constants constants;
  const Device device(*machine.gpu, constants);
  const Fabric fabric(machine, constants);
  const Group all{machine.gpus, 1};
  StepTime step;
  double host = 0;
  double talk = adds_replicas ? fabric.AllReduce(recording.gradient_bytes, all) : 0;
  for (const Operator& op : recording.operators) {
    if (op.kind == Kind::kCollective) {
      // A group of some ranks is taken to be neighbours.
      const Group group = op.ranks < recording.ranks ? Group{std::min(op.ranks, machine.gpus), 1} : all;
      const double each = op.name == "all_reduce" ? fabric.AllReduce(op.bytes, group)
                                                  : (op.name == "all_to_all" ? fabric.AllToAll(op.bytes, group)
                                                                             : fabric.AllGather(op.bytes, group));
      talk += op.calls * each;
      host += op.calls * constants.host_collective_s;
      continue;
    }
    const bool is_forward = op.phase == Operator::Phase::kForward;
    (is_forward ? step.forward : (op.phase == Operator::Phase::kBackward ? step.backward : step.optimizer)) +=
        op.calls * KernelSeconds(op, device) * SlowestOf(machine.gpus, constants);
    host += op.calls * constants.host_call_s * (op.kind == Kind::kMemory ? 1 : 2);
  }
  step.communication = Exposed(talk, recording.data_parallel || adds_replicas ? step.backward : 0, constants);
  step.host = std::max(0.0, host - step.Total());
  return step;
}

// The type that most of the matrix work is in.
std::optional<NumberType> MainType(const Recording& recording, double& flops) {
  std::array<double, 8> by_type{};
  for (const Operator& op : recording.operators) {
    by_type[static_cast<std::size_t>(op.type)] += op.kind <= Kind::kAttention ? op.calls * op.flops : 0;
    flops += op.kind <= Kind::kAttention ? op.calls * op.flops : 0;
  }
  return flops > 0 ? std::optional(static_cast<NumberType>(std::ranges::max_element(by_type) - by_type.begin()))
                   : std::nullopt;
}

}  // namespace

Verdict Judge(const DryRun& dry_run, const Machine& machine, const std::optional<Calibration>& calibration,
              std::size_t /*wanted*/) {
  const Recording& recording = dry_run.recording;
  bool is_sharded = false;
  for (const Operator& op : recording.operators) {
    if (op.kind <= Kind::kAttention && machine.gpu->PeakFlops(op.type) == 0) {
      return {.refusal = {Reason::kPrecision, std::string(NameOf(op.type))}};
    }
    is_sharded |= op.kind == Kind::kCollective && op.name == "reduce_scatter";
  }
  if (machine.gpus != recording.ranks && (is_sharded || (recording.ranks > 1 && !recording.data_parallel))) {
    return {.refusal = {Reason::kLayout, fmt::format("the script shares its model among {} ranks; record it with {}",
                                                     recording.ranks, machine.gpus)}};
  }
  const bool adds_replicas = machine.gpus > 1 && !recording.data_parallel && recording.ranks == 1 && recording.training;
  // cuBLAS takes a workspace from the allocator for each of the two threads that multiply.
  const double workspace =
      (machine.gpu->architecture == Architecture::kHopper || machine.gpu->architecture == Architecture::kBlackwell
           ? 32
           : 8.125) *
      kMebibyte;
  MemoryTrace trace = recording.memory;
  for (const double bytes :
       {workspace, recording.training ? workspace : 0, adds_replicas ? recording.gradient_bytes : 0}) {
    trace.Make(bytes, MemoryPart::kBuffers);
    std::ranges::rotate(trace.events, trace.events.end() - 1);
  }
  double flops = 0;
  Estimate estimate{.layout = {.dp = machine.gpus, .zero = is_sharded ? 3 : 0},
                    .precision = MainType(recording, flops),
                    .memory_error = kMemoryError,
                    .step = TimeRecorded(recording, machine, adds_replicas),
                    .work_per_step = static_cast<double>(machine.gpus)};
  estimate.time_error = estimate.step.communication > 0.2 * estimate.step.Total()
                            ? Spread{kRecordedStepError.low, kOverheadBoundStepError.high}
                            : kRecordedStepError;
  estimate.model_flops = flops * machine.gpus;
  if (calibration) {
    ApplyCalibration(*calibration, trace);
    ApplyCalibration(*calibration, machine.gpus, estimate);
  }
  estimate.memory = Fit(trace, dry_run.allocator, *machine.gpu, ContextBytes(estimate.layout));
  estimate.has_margin = HasMargin(estimate.memory);
  return {{estimate}};
}

}  // namespace unidle::predict
