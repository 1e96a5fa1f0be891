#pragma once

#include <string>

#include "predict/errors.h"
#include "predict/request.h"
#include "predict/step_time.h"

// A workload on one machine.
namespace unidle::predict {

// Ordered by how near a GPU came to being chosen.
enum class Reason : std::uint8_t {
  kRegion,
  kCount,
  kPrecision,
  kLayout,
  kMemory,
  kLatency,
  kDeadline,
  kBudget,
  kTight,
  kBeaten
};
constexpr auto kReasonNames = std::to_array<std::string_view>(
    {"region", "count", "precision", "layout", "memory", "latency", "deadline", "budget", "tight", "beaten"});

struct Refusal {
  Reason reason = Reason::kLayout;
  std::string detail;  // For the reasons that have no amount.
  double amount = 0;   // The bytes, seconds or money that it would take, or its multiple of the winner's.
  int gpus = 0;
};

struct Slice {
  std::string profile;
  int batch = 0;
  ServingTime time;
};

struct Served {
  ServingMemory memory;
  ServingTime time;
  std::optional<double> fraction;  // Of one GPU's memory, for the batch that was asked for or else for one request.
  std::optional<Slice> slice;      // The smallest MIG instance that will do.
};

struct Estimate {
  Layout layout;
  std::optional<NumberType> precision;
  Footprint memory;
  Spread memory_error;
  bool has_margin = false;
  StepTime step;  // Of a server, only `forward`: the time in which it ends one batch of requests.
  Spread time_error;
  double work_per_step = 0;
  std::optional<double> model_flops;  // Of a step, on all GPUs.
  std::optional<Served> served;

  [[nodiscard]] double SecondsPerWork() const { return step.Total() / work_per_step; }
};

struct Verdict {
  std::vector<Estimate> estimates;  // The fastest first, of those with the best fit.
  Refusal refusal;                  // If there are none.
};

// The `wanted` best layouts. Where that is one with a wide range, the best with a narrow range follows it.
Verdict Judge(const Training& training, const Machine& machine, const std::optional<Calibration>& calibration,
              std::size_t wanted);
Verdict Judge(const Serving& serving, const Machine& machine, const std::optional<Calibration>& calibration,
              std::size_t wanted);
Verdict Judge(const DryRun& dry_run, const Machine& machine, const std::optional<Calibration>& calibration,
              std::size_t wanted);

// Compares a measured run with the prediction for it. The workload's given layout is taken to be the run's.
Result<Calibration> Calibrate(const Request& request, const MeasuredRun& run, const GpuModel& gpu);
void ApplyCalibration(const Calibration& calibration, int gpus, Estimate& estimate);
void ApplyCalibration(const Calibration& calibration, MemoryTrace& trace);

}  // namespace unidle::predict
