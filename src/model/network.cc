#include "model/network.h"

#include <algorithm>

namespace unidle {
namespace {

template <typename Each>
double OverLayers(const Network& network, Each each) {
  double sum = 0;
  for (std::size_t kind = 0; kind < network.blocks.size(); ++kind) {
    sum += static_cast<double>(std::ranges::count(network.layers, kind)) * each(network.blocks[kind]);
  }
  return sum;
}

double Active(const Block& block) {
  return block.DenseParameters() +
         (block.experts > 0 ? block.ExpertParameters() * block.active_experts / block.experts : 0);
}

}  // namespace

double Block::DenseParameters() const {
  double sum = vector_parameters;
  for (const Linear& linear : linears) {
    sum += linear.is_expert ? 0 : linear.Parameters();
  }
  return sum;
}

double Block::ExpertParameters() const {
  double sum = 0;
  for (const Linear& linear : linears) {
    sum += linear.is_expert ? experts * linear.Parameters() : 0;
  }
  return sum;
}

double Block::KeysMet(double sequence, bool causal) const {
  const double reach = window > 0 ? std::min(window, sequence) : sequence;
  return causal ? reach - reach * reach / (2 * sequence) : reach;
}

double Network::Parameters() const {
  return embedding_parameters + (tied ? 0 : hidden * outputs) + final_parameters + tower_parameters +
         OverLayers(*this, [](const Block& block) { return block.DenseParameters() + block.ExpertParameters(); });
}

double Network::ActiveParameters() const {
  return embedding_parameters + (tied ? 0 : hidden * outputs) + final_parameters + OverLayers(*this, Active);
}

bool Network::HasExperts() const {
  return std::ranges::any_of(blocks, [](const Block& block) { return block.experts > 0; });
}

double Network::MatrixFlops(double sequence) const {
  return 2 * (OverLayers(*this, Active) + hidden * outputs / (output_for_each_token ? 1 : sequence));
}

double Network::AttentionFlops(double sequence) const {
  return OverLayers(*this, [&](const Block& block) {
    return 2 * block.heads * (block.head_size + block.value_size) * block.KeysMet(sequence, false);
  });
}

}  // namespace unidle
