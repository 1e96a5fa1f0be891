#include "predict/job.h"

#include <algorithm>
#include <cmath>

namespace unidle::predict {
namespace {

// Four bits, and a scale of 8 bits for each 64 weights and of 32 for each 256 scales: QLoRA's double quantization.
constexpr double kNf4Bytes = (4 + 8.0 / 64 + 32.0 / (64 * 256)) / 8;

// How many layers come before the end of each stage, if the head weighs as much as `head` layers.
std::size_t EndOf(int stage, const Job& job, double head) {
  const auto layers = static_cast<double>(job.network.layers.size());
  const double stages = job.layout.pp;
  const double share = (layers + head) * (stage + 1) / stages;
  double end = std::ceil(layers * (stage + 1) / stages);
  if (job.recipe.framework.split == StageSplit::kBalanced) {
    end = std::round(share);
  } else if (job.recipe.framework.split == StageSplit::kFirstPastShare) {
    end = std::floor(share) + 1;
  }
  return static_cast<std::size_t>(std::min(end, layers));
}

}  // namespace

Parameters& Parameters::operator+=(const Parameters& other) {
  trained += other.trained;
  frozen_bytes += other.frozen_bytes;
  return *this;
}

std::vector<Job::Stage> Job::Stages() const {
  const std::size_t layers = network.layers.size();
  const double outputs = network.output_for_each_token && layout.pp > 1 ? network.hidden * network.outputs : 0;
  const double head = outputs > 0 ? outputs * static_cast<double>(layers) / (network.MatrixFlops(1) / 2 - outputs) : 0;
  std::vector<Stage> stages;
  stages.reserve(static_cast<std::size_t>(layout.pp));
  for (int index = 0; index < layout.pp; ++index) {
    const std::size_t begin = stages.empty() ? 0 : stages.back().end;
    const bool last = index + 1 == layout.pp;
    std::size_t end = last ? layers : std::clamp(EndOf(index, *this, head), std::min(begin + 1, layers), layers);
    if (!layout.stages.empty()) {
      end = begin + static_cast<std::size_t>(layout.stages[stages.size()]);
    }
    stages.push_back({index, begin, end, index == 0, last});
  }
  return stages;
}

double Job::LayersOfKind(const Stage& stage, std::size_t kind) const {
  if (network.blocks.size() == 1) {
    return static_cast<double>(stage.end - stage.begin);
  }
  return static_cast<double>(
      std::ranges::count(std::span(network.layers).subspan(stage.begin, stage.end - stage.begin), kind));
}

double Job::InFlight(const Stage& stage) const {
  const double after = layout.pp - stage.index - 1;
  const double chunks = layout.interleave;
  const double ahead = chunks > 1 ? (2 * after + (chunks - 1) * layout.pp + 1) / chunks : after + 1;
  return std::min<double>(ahead, layout.accumulation);
}

Linear Job::Local(const Linear& linear) const {
  Linear local = linear;
  local.outputs /= linear.cut == Linear::Cut::kColumns ? layout.tp : 1;
  local.inputs /= linear.cut == Linear::Cut::kRows ? layout.tp : 1;
  return local;
}

Parameters Job::Of(const Block& block, const Linear& linear) const {
  const Linear local = Local(linear);
  const double copies = linear.is_expert ? block.experts / layout.ep : 1;
  if (recipe.method == Method::kFull) {
    return {copies * local.Parameters(), 0};
  }
  // Adapters go on every matrix but the experts'.
  return {linear.is_expert ? 0 : recipe.lora_rank * (local.parts * local.inputs + local.outputs),
          copies * local.Parameters() * (recipe.method == Method::kQlora ? kNf4Bytes : recipe.ElementBytes())};
}

Parameters Job::Dense(const Block& block) const {
  Parameters sum = Plain(block.vector_parameters);
  for (const Linear& linear : block.linears) {
    sum += linear.is_expert ? Parameters{} : Of(block, linear);
  }
  return sum;
}

Parameters Job::Experts(const Block& block) const {
  Parameters sum;
  for (const Linear& linear : block.linears) {
    sum += linear.is_expert ? Of(block, linear) : Parameters{};
  }
  return sum;
}

Parameters Job::Plain(double count) const {
  return recipe.method == Method::kFull ? Parameters{count, 0} : Parameters{0, count * recipe.ElementBytes()};
}

Parameters Job::Embedding(const Stage& stage) const {
  return Plain(stage.first ? network.embedding_parameters / layout.tp + network.tower_parameters : 0);
}

// The last stage of a pipeline needs its own copy of a tied matrix.
Parameters Job::Head(const Stage& stage) const {
  const double matrix = network.tied && stage.first ? 0 : network.hidden * network.outputs / layout.tp;
  return Plain(stage.last ? matrix + network.final_parameters : 0);
}

Group Job::Replicas(bool of_experts) const {
  const int apart = of_experts ? layout.ep : 1;
  return {layout.dp * layout.cp / apart, layout.tp * apart};
}

double Job::MomentBytes() const {
  const double one = recipe.IsMixed() ? recipe.framework.moment_bytes : 4;
  switch (recipe.optimizer) {
    case Optimizer::kAdamW:
      return 2 * one;
    case Optimizer::kAdamW8Bit:
      return 2 * (1 + 4.0 / 256);
    case Optimizer::kSgd:
      return one;
    case Optimizer::kAdafactor:
      return 2 * one / network.hidden;
  }
  return 0;
}

double Job::GatheredBytes(const Parameters& parameters) const {
  return parameters.trained * recipe.ElementBytes() + parameters.frozen_bytes;
}

bool Job::ShardsWeights() const {
  const bool keeps_own_copy = recipe.framework.master_bytes > 0;
  return layout.zero == 3 || (layout.zero == 2 && !keeps_own_copy);
}

bool Job::Autocasts() const {
  return recipe.IsMixed() && recipe.method == Method::kFull && WeightBytes() == 4 && !ShardsWeights();
}

Loss Job::LossKind() const {
  // Autocast takes cross-entropy to FP32.
  const Loss usual = Autocasts() && recipe.framework.loss == Loss::kPlain ? Loss::kFp32 : recipe.framework.loss;
  return recipe.loss.value_or(recipe.compiled ? Loss::kFused : usual);
}

bool Job::ComposesActivation() const {
  return network.composed_activation && recipe.framework.hub_code && !recipe.compiled;
}

}  // namespace unidle::predict
