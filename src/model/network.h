#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/gpu_models.h"

// The shape of a transformer, and its arithmetic. Sizes are doubles because they are multiplied far past 32 bits.
namespace unidle {

struct Linear {
  // How tensor parallelism cuts it: by outputs, by inputs, or not at all.
  enum class Cut : std::uint8_t { kColumns, kRows, kNone };

  double inputs = 0;
  double outputs = 0;
  Cut cut = Cut::kColumns;
  int parts = 1;  // Matrices that read one input and can run as one, such as Q, K and V.
  bool bias = false;
  bool is_expert = false;  // There is one for each of the block's experts.

  [[nodiscard]] double Parameters() const { return (inputs + (bias ? 1 : 0)) * outputs; }
};

struct Block {
  double heads = 0;
  double kv_heads = 0;
  double head_size = 0;   // Of queries and keys.
  double value_size = 0;  // Of values.
  double window = 0;      // How far back a token attends; 0 for all the way.
  double latent = 0;      // The width that latent attention caches in place of keys and values; 0 without it.
  double mlp_width = 0;   // Of the dense MLP or the shared experts.
  double expert_width = 0;
  double experts = 0;
  double active_experts = 0;
  bool gated = false;
  int norms = 2;
  bool head_norms = false;  // Queries and keys are normalised too.
  std::vector<Linear> linears;
  double vector_parameters = 0;  // Norms and scales.

  [[nodiscard]] double DenseParameters() const;
  [[nodiscard]] double ExpertParameters() const;
  // How many keys a query meets, on average over a sequence.
  [[nodiscard]] double KeysMet(double sequence, bool causal) const;
};

struct Network {
  std::string type;
  double hidden = 0;
  std::vector<Block> blocks;        // One of each kind.
  std::vector<std::size_t> layers;  // The kind of each layer.
  double embedding_parameters = 0;  // All that comes before the first layer.
  double outputs = 0;               // The vocabulary or the classes; 0 without a head.
  bool output_for_each_token = true;
  bool tied = false;            // The head's matrix is the token embedding.
  double final_parameters = 0;  // All that comes after the last layer, but for the head's matrix.
  double tower_parameters = 0;  // A vision tower and its projector.
  bool causal = true;
  bool rotary = false;
  bool rms_norm = false;
  bool composed_activation = false;  // Transformers spells its activation out in eight operators.
  bool dropout = false;
  bool attention_dropout = false;
  double positions = 0;                   // The longest sequence that it was built for; 0 if it does not say.
  double fixed_sequence = 0;              // The patches of an image.
  std::optional<NumberType> stored_type;  // Of a quantized checkpoint.

  [[nodiscard]] double Parameters() const;
  // Those that one token passes through.
  [[nodiscard]] double ActiveParameters() const;
  [[nodiscard]] bool HasExperts() const;
  // For one token. Attention counts every key in its window, as in the PaLM paper's MFU, though a causal kernel
  // skips half of them.
  [[nodiscard]] double MatrixFlops(double sequence) const;
  [[nodiscard]] double AttentionFlops(double sequence) const;
};

}  // namespace unidle
