#pragma once

#include <vector>

#include "predict/machine.h"
#include "predict/recipe.h"

namespace unidle::predict {

// Parameters on one rank, after tensor and expert parallelism and before ZeRO.
struct Parameters {
  double trained = 0;
  double frozen_bytes = 0;

  Parameters& operator+=(const Parameters& other);
  Parameters operator*(double times) const { return {trained * times, frozen_bytes * times}; }
};

// A model under a recipe and a layout: what one rank holds and works on.
struct Job {
  const Network& network;
  const Recipe& recipe;
  const Layout& layout;

  struct Stage {
    int index = 0;
    std::size_t begin = 0;  // Its layers.
    std::size_t end = 0;
    bool first = false;
    bool last = false;
  };

  [[nodiscard]] std::vector<Stage> Stages() const;
  [[nodiscard]] double LayersOfKind(const Stage& stage, std::size_t kind) const;
  // The micro-batches whose activations a stage holds at once, under a one-forward-one-backward schedule.
  [[nodiscard]] double InFlight(const Stage& stage) const;

  // In one micro-batch.
  [[nodiscard]] double Tokens() const { return layout.micro_batch * recipe.sequence / layout.cp; }
  [[nodiscard]] double OutputRows() const { return network.output_for_each_token ? Tokens() : layout.micro_batch; }
  // The share of the tokens that a rank has outside attention and the MLP.
  [[nodiscard]] double ResidualShare() const { return layout.sequence_parallel ? 1.0 / layout.tp : 1; }

  [[nodiscard]] Linear Local(const Linear& linear) const;
  [[nodiscard]] Parameters Of(const Block& block, const Linear& linear) const;
  [[nodiscard]] Parameters Dense(const Block& block) const;
  [[nodiscard]] Parameters Experts(const Block& block) const;
  // Those that are never quantized or adapted.
  [[nodiscard]] Parameters Plain(double count) const;
  [[nodiscard]] Parameters Embedding(const Stage& stage) const;
  [[nodiscard]] Parameters Head(const Stage& stage) const;

  [[nodiscard]] Group TensorGroup() const { return {layout.tp, 1}; }
  [[nodiscard]] Group ContextGroup() const { return {layout.cp, layout.tp}; }
  [[nodiscard]] Group ExpertGroup() const { return {layout.ep, layout.tp}; }
  [[nodiscard]] Group PipelineGroup() const { return {layout.pp, layout.tp * layout.cp * layout.dp}; }
  // The ranks that hold the same parameters.
  [[nodiscard]] Group Replicas(bool of_experts) const;

  // Bytes for each trained parameter.
  [[nodiscard]] double WeightBytes() const { return recipe.IsMixed() ? recipe.framework.weight_bytes : 4; }
  [[nodiscard]] double GradientBytes() const { return recipe.IsMixed() ? recipe.framework.gradient_bytes : 4; }
  [[nodiscard]] double MasterBytes() const { return recipe.IsMixed() ? recipe.framework.master_bytes : 0; }
  [[nodiscard]] double MomentBytes() const;  // Of all moments together.
  [[nodiscard]] double GatheredBytes(const Parameters& parameters) const;

  // The weights themselves are in shards: under ZeRO-3, and under FSDP's form of ZeRO-2.
  [[nodiscard]] bool ShardsWeights() const;
  // Gathered weights are dropped after each layer. A pipeline keeps them for all its micro-batches.
  [[nodiscard]] bool Reshards() const { return ShardsWeights() && layout.zero == 3 && layout.pp == 1; }
  // FP32 weights are cast in each pass, and the residual stream stays in FP32.
  [[nodiscard]] bool Autocasts() const;
  [[nodiscard]] bool ComposesNorm() const {
    return network.rms_norm && !recipe.framework.fused_norm && !recipe.compiled;
  }
  [[nodiscard]] bool ComposesActivation() const;
  [[nodiscard]] Loss LossKind() const;
  [[nodiscard]] bool FusesActivation() const { return recipe.framework.fused_activation || recipe.compiled; }
};

}  // namespace unidle::predict
