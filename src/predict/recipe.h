#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "model/network.h"
#include "predict/allocator.h"

// How a model is trained: what holds on any hardware (Recipe), and how the work is laid out on GPUs (Layout).
namespace unidle::predict {

enum class Method : std::uint8_t { kFull, kLora, kQlora };
enum class Optimizer : std::uint8_t { kAdamW, kAdamW8Bit, kSgd, kAdafactor };
enum class Recompute : std::uint8_t { kNone, kSelective, kFull };
// How the logits become a loss: by PyTorch's operators in the compute type or in FP32, by code that works in place on
// an FP32 copy, by one kernel, or an eighth of the tokens at a time.
enum class Loss : std::uint8_t { kPlain, kFp32, kInPlace, kFused, kChunked };
// The fused kernel that training code usually gets, or one that is tuned to the GPU: FlashAttention-3 or cuDNN's.
enum class Attention : std::uint8_t { kEager, kFlash, kFlash3 };
enum class StageSplit : std::uint8_t { kEven, kBalanced, kFirstPastShare };

constexpr auto kMethodNames = std::to_array<std::string_view>({"full", "lora", "qlora"});
constexpr auto kOptimizerNames = std::to_array<std::string_view>({"adamw", "adamw-8bit", "sgd", "adafactor"});
constexpr auto kRecomputeNames = std::to_array<std::string_view>({"none", "selective", "full"});
constexpr auto kAttentionNames = std::to_array<std::string_view>({"eager", "flash", "flash3"});
constexpr auto kLossNames = std::to_array<std::string_view>({"plain", "fp32", "in-place", "fused", "chunked"});

// A framework's conventions in 16-bit training, from its documentation and source. Sizes are bytes a parameter.
struct Framework {
  std::string_view name;
  double weight_bytes = 4;  // 4 means that 16-bit copies are made for each pass.
  double master_bytes = 0;  // The optimizer's own copy.
  double gradient_bytes = 4;
  double moment_bytes = 4;
  double reduce_bytes = 2;           // Of a gradient that is reduce-scattered in each backward pass.
  bool gradient_buffer = false;      // Gradients live in a buffer that is never freed.
  bool adds_gradients_late = false;  // They are added to it after the whole backward pass.
  bool fused_optimizer = true;       // Otherwise a step makes a temporary copy of the second moment.
  bool fused_norm = false;           // RMSNorm is one kernel.
  bool fused_layer = false;          // So are Q, K and V together, gate and up together, and the rotary embedding.
  bool fused_activation = false;     // And the gated activation, and dropout with its residual.
  bool hub_code = false;             // The model is Transformers' own, with neither tensor nor pipeline parallelism.
  bool sequence_parallel = false;    // Whenever there is tensor parallelism.
  bool overlaps_tensor_backward = false;
  bool overlaps_gradients = true;     // They are reduced during the last backward pass, under any layout.
  bool selective_by_operator = true;  // Selective recomputation keeps every other product; else it redoes attention.
  int highest_zero = 3;
  Loss loss = Loss::kFp32;
  StageSplit split = StageSplit::kBalanced;
};

// Plain PyTorch comes first, and Transformers second.
std::span<const Framework> Frameworks();

struct Recipe {
  Framework framework = Frameworks()[0];
  Method method = Method::kFull;
  NumberType precision = NumberType::kBf16;
  Optimizer optimizer = Optimizer::kAdamW;
  double sequence = 0;
  double lora_rank = 16;
  Attention attention = Attention::kFlash;
  bool compiled = false;
  bool optimizer_in_backward = false;
  std::optional<Loss> loss;
  AllocatorSettings allocator;

  [[nodiscard]] bool IsEager() const { return attention == Attention::kEager; }
  [[nodiscard]] bool IsMixed() const { return BytesOf(precision) < 4; }
  // FP8 is for the layers' products alone.
  [[nodiscard]] NumberType ActivationType() const {
    return precision == NumberType::kFp8 ? NumberType::kBf16 : precision;
  }
  [[nodiscard]] double ElementBytes() const { return BytesOf(ActivationType()); }
};

struct Layout {
  int dp = 1;
  int tp = 1;
  int pp = 1;
  int cp = 1;
  int ep = 1;  // Among the data-parallel ranks.
  int zero = 0;
  int micro_batch = 1;
  int accumulation = 1;  // Micro-batches in a step.
  int interleave = 1;
  bool sequence_parallel = false;
  Recompute recompute = Recompute::kNone;
  std::vector<int> stages;  // The layers of each, where the user gives them.

  [[nodiscard]] double GlobalBatch() const { return static_cast<double>(dp) * micro_batch * accumulation; }
};

}  // namespace unidle::predict
