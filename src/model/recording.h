#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/gpu_models.h"

// What a job asks of one GPU: recorded by a dry run, or worked out from a model's shape.
namespace unidle {

enum class MemoryPart : std::uint8_t { kWeights, kGradients, kOptimizer, kActivations, kBuffers };
constexpr auto kMemoryPartNames =
    std::to_array<std::string_view>({"weights", "gradients", "optimizer", "activations", "buffers"});

struct MemoryTrace {
  using Id = std::int32_t;
  struct Tensor {
    double bytes = 0;
    MemoryPart part = MemoryPart::kActivations;
  };

  std::vector<Tensor> tensors;
  std::vector<Id> events;  // A tensor's index where it is made, and the complement of that where it is freed.

  Id Make(double bytes, MemoryPart part) {
    tensors.push_back({bytes, part});
    return events.emplace_back(static_cast<Id>(tensors.size() - 1));
  }
  void Free(Id id) { events.push_back(~id); }
};

struct Operator {
  enum class Kind : std::uint8_t { kMatmul, kConvolution, kAttention, kMemory, kCollective, kTransfer };
  enum class Phase : std::uint8_t { kForward, kBackward, kOptimizer };

  Kind kind = Kind::kMemory;
  Phase phase = Phase::kForward;
  std::string name;
  NumberType type = NumberType::kFp32;
  double flops = 0;  // These two are for one call.
  double bytes = 0;
  double calls = 0;
  double batch = 1;  // A product's sizes. Attention has its queries, keys and head size in m, n and k.
  double m = 1;
  double n = 1;
  double k = 1;
  int ranks = 1;  // Of a collective.
  bool channels_last = false;
  bool depthwise = false;
};

// Something that a plan had to take for granted.
struct Assumption {
  std::string id;
  std::string message;
};

struct Recording {
  int steps = 0;
  bool training = true;
  int ranks = 1;
  bool data_parallel = false;
  double parameters = 0;
  double gradient_bytes = 0;
  std::optional<double> samples_per_step;  // These two are for one rank.
  std::optional<double> tokens_per_step;
  std::optional<double> steps_per_epoch;
  std::string allocator;  // As in PYTORCH_CUDA_ALLOC_CONF.
  MemoryTrace memory;
  std::vector<Operator> operators;  // Of one step.
  std::vector<Assumption> assumptions;
};

// What a report of `unidle run` says that a plan can be calibrated by.
struct MeasuredRun {
  std::string gpu;
  int gpus = 1;
  double step_s = 0;
  double waiting_share = 0;  // Of a step: for data and for saves.
  std::optional<double> allocated_bytes;
};

}  // namespace unidle
