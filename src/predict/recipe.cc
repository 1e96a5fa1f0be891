#include "predict/recipe.h"

namespace unidle::predict {

std::span<const Framework> Frameworks() {
  static constexpr auto kFrameworks = std::to_array<Framework>({
      {.name = "pytorch", .fused_optimizer = false, .fused_norm = true, .loss = Loss::kPlain},
      {.name = "transformers", .hub_code = true},
      {.name = "deepspeed", .weight_bytes = 2, .master_bytes = 4, .gradient_bytes = 2, .hub_code = true},
      {.name = "megatron",
       .weight_bytes = 2,
       .master_bytes = 4,
       .reduce_bytes = 4,
       .gradient_buffer = true,
       .fused_norm = true,
       .fused_layer = true,
       .fused_activation = true,
       .overlaps_tensor_backward = true,
       .selective_by_operator = false,
       .highest_zero = 1,
       .loss = Loss::kInPlace,
       .split = StageSplit::kEven},
      {.name = "nanotron",
       .weight_bytes = 2,
       .master_bytes = 4,
       .reduce_bytes = 4,
       .gradient_buffer = true,
       .adds_gradients_late = true,
       .fused_norm = true,
       .fused_layer = true,
       .sequence_parallel = true,
       .overlaps_tensor_backward = true,
       .overlaps_gradients = false,
       .selective_by_operator = false,
       .highest_zero = 1,
       .loss = Loss::kInPlace,
       .split = StageSplit::kFirstPastShare},
      {.name = "torchtitan", .reduce_bytes = 4, .sequence_parallel = true},
      {.name = "torchtune", .weight_bytes = 2, .gradient_bytes = 2, .moment_bytes = 2},
  });
  return kFrameworks;
}

}  // namespace unidle::predict
