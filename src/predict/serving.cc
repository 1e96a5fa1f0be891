#include "predict/serving.h"

#include <algorithm>
#include <cmath>

namespace unidle::predict {
namespace {

constexpr double kEngineShare = 0.9;   // vLLM's default share of the card.
constexpr double kChunkTokens = 8192;  // The most prompt tokens in one step.
constexpr double kPageTokens = 16;
constexpr double kGraphBytes = 0.5e9;   // Captured CUDA graphs and sampling buffers.
constexpr double kDiskBytesPerS = 2e9;  // A local NVMe drive, for each node.
constexpr double kEngineStartS = 30;

// Weights of 4 bits have scales: a byte for each 16 floats, or 20 bits for each 128 integers.
double WeightBytes(const Service& service) {
  return BytesOf(service.weights) +
         (service.weights == NumberType::kFp4 ? (service.unpacks ? 2.5 / 128 : 1.0 / 16) : 0);
}
double WideBytes(const Service& service) { return std::max(2.0, BytesOf(service.weights)); }

// A rank keeps whole key-value heads, and all of a latent cache.
double CacheBytes(const Block& block, const Service& service, const Layout& layout) {
  const double width = std::ceil(block.kv_heads / layout.tp) * (block.head_size + block.value_size);
  return (block.latent > 0 ? block.latent : width) * BytesOf(service.cache);
}

double Reach(const Block& block, double tokens) { return block.window > 0 ? std::min(block.window, tokens) : tokens; }

// The share of a matrix on one rank. Experts are spread over all ranks of a stage.
double ShareOf(const Linear& linear, const Layout& layout) {
  return linear.is_expert ? 1.0 / (layout.tp * layout.dp) : (linear.cut == Linear::Cut::kNone ? 1 : 1.0 / layout.tp);
}

// The work of one step on one rank.
struct Batch {
  double decoding = 0;  // Requests that make one token each.
  double prompts = 0;
};

class StepTimer {
 public:
  StepTimer(const Network& network, const Service& service, const Layout& layout, const Machine& machine,
            const Constants& constants)
      : network_(network),
        service_(service),
        layout_(layout),
        constants_(constants),
        device_(*machine.gpu, constants),
        fabric_(machine, constants),
        wide_(BytesOf(service.weights) > 2 ? service.weights : NumberType::kFp16) {}

  struct Cost {
    double seconds = 0;
    double bytes = 0;  // Of weights and cache.
  };

  [[nodiscard]] Cost Step(const Batch& batch) const {
    Cost cost;
    for (std::size_t kind = 0; kind < network_.blocks.size(); ++kind) {
      const auto layers = static_cast<double>(std::ranges::count(network_.layers, kind));
      const Cost layer = Layer(network_.blocks[kind], batch);
      cost.seconds += layers * layer.seconds;
      cost.bytes += layers * layer.bytes;
    }
    const double rows = batch.decoding + batch.prompts;
    const double columns = std::max(1.0, network_.outputs / layout_.tp);
    cost.seconds +=
        device_.Matmul({rows, columns, network_.hidden}, wide_) + device_.Stream(12 * rows * network_.outputs, 10);
    cost.bytes += columns * network_.hidden * BytesOf(wide_);
    const double handover = fabric_.Send(Tokens(batch) * network_.hidden * BytesOf(wide_), {layout_.pp, layout_.tp});
    cost.seconds += constants_.engine_step_s + (layout_.pp - 1) * handover;
    return cost;
  }

 private:
  [[nodiscard]] double Tokens(const Batch& batch) const {
    return batch.decoding + batch.prompts * service_.input_tokens;
  }

  [[nodiscard]] Cost Multiply(const Block& block, const Linear& linear, double tokens) const {
    Product product{tokens, linear.outputs, linear.inputs};
    double share = ShareOf(linear, layout_);
    if (linear.is_expert) {
      // Tokens are taken to choose their experts evenly, and only the chosen ones are read.
      const double all = tokens * layout_.dp;
      const double chosen = block.experts * (1 - std::pow(1 - block.active_experts / block.experts, all));
      product.m = all * block.active_experts / chosen;
      product.batch = std::max(1.0, chosen / layout_.ep);
      share *= layout_.ep;
    }
    (linear.cut == Linear::Cut::kRows ? product.k : product.n) *= share;
    const double weights = product.batch * product.n * product.k * WeightBytes(service_);
    const double moved = product.batch * product.m * (product.n + product.k) * BytesOf(wide_);
    return {device_.Matmul(product, service_.unpacks ? wide_ : service_.weights, weights + moved), weights};
  }

  [[nodiscard]] Cost Attend(const Block& block, const Batch& batch) const {
    const double heads = block.heads / layout_.tp;
    const double width = block.head_size + block.value_size;
    Cost cost;
    if (batch.decoding > 0) {
      const double keys = batch.decoding * Reach(block, service_.input_tokens + service_.output_tokens / 2);
      cost.bytes = keys * CacheBytes(block, service_, layout_);
      // Heads that share a latent cache each multiply all of it, twice.
      cost.seconds = block.latent > 0 ? device_.Matmul({2 * heads, keys, block.latent}, wide_, cost.bytes)
                                      : device_.Stream(cost.bytes);
    }
    if (batch.prompts > 0) {
      const double keys = block.KeysMet(service_.input_tokens, network_.causal);
      const double elements = batch.prompts * service_.input_tokens * heads * width;
      cost.seconds += device_.Attention(2 * elements * keys, 2 * elements, keys, block.head_size, wide_, true);
    }
    return cost;
  }

  [[nodiscard]] Cost Layer(const Block& block, const Batch& batch) const {
    const double tokens = Tokens(batch);
    Cost cost = Attend(block, batch);
    for (const Linear& linear : block.linears) {
      const Cost product = Multiply(block, linear, tokens);
      cost.seconds += product.seconds;
      cost.bytes += product.bytes;
    }
    // Norms with their residuals, the rotary embedding, writing the cache and the activation; then routing.
    const double stream = tokens * network_.hidden * BytesOf(wide_);
    const double inner = (block.mlp_width + block.active_experts * block.expert_width) / layout_.tp;
    cost.seconds +=
        device_.Stream((4.0 * block.norms + 2) * stream + 3 * tokens * inner * BytesOf(wide_), block.norms + 3);
    if (block.experts > 0) {
      cost.seconds += device_.Stream(3 * stream * block.active_experts, 6);
      cost.seconds += 2 * fabric_.AllToAll(stream * block.active_experts, {layout_.dp, layout_.tp});
    }
    cost.seconds += 2 * fabric_.AllReduce(stream, {layout_.tp, 1});
    return cost;
  }

  const Network& network_;
  const Service& service_;
  const Layout& layout_;
  const Constants& constants_;
  Device device_;
  Fabric fabric_;
  NumberType wide_;  // Of activations.
};

}  // namespace

double ServingMemory::LargestBatch() const { return std::max(0.0, std::floor((budget - Need(0)) / cache_per_request)); }

ServingMemory SizeServer(const Network& network, const Service& service, const Layout& layout, const GpuModel& gpu) {
  const double tokens = kPageTokens * std::ceil((service.input_tokens + service.output_tokens) / kPageTokens);
  const double wide = WideBytes(service);
  ServingMemory memory{.context = ContextBytes(layout), .budget = kEngineShare * gpu.UsableBytes()};
  double widest = 0;
  for (std::size_t kind = 0; kind < network.blocks.size(); ++kind) {
    const Block& block = network.blocks[kind];
    const auto all = static_cast<double>(network.layers.size());
    // The fullest stage of a pipeline counts.
    const double layers =
        static_cast<double>(std::ranges::count(network.layers, kind)) * std::ceil(all / layout.pp) / all;
    memory.weights += layers * block.vector_parameters * wide;
    for (const Linear& linear : block.linears) {
      memory.weights += layers * (linear.is_expert ? block.experts : 1) * linear.Parameters() *
                        ShareOf(linear, layout) * WeightBytes(service);
    }
    memory.cache_per_request += layers * Reach(block, tokens) * CacheBytes(block, service, layout);
    const double inner = 3 * (block.mlp_width + block.active_experts * block.expert_width) / layout.tp;
    widest = std::max(widest, wide * (inner + (4 + block.active_experts) * network.hidden));
  }
  const double head = network.tied || layout.pp > 1 ? 0 : network.hidden * network.outputs;
  memory.weights +=
      wide * ((network.embedding_parameters + head) / layout.tp + network.final_parameters + network.tower_parameters);
  if (service.output_tokens == 0) {
    // An encoder caches nothing, and works on all its requests at once.
    memory.cache_per_request = widest * service.input_tokens;
  } else {
    memory.working = widest * kChunkTokens + kGraphBytes;
  }
  return memory;
}

ServingTime TimeServer(const Network& network, const Service& service, const Layout& layout, const Machine& machine,
                       const Constants& constants) {
  const StepTimer timer(network, service, layout, machine, constants);
  const ServingMemory memory = SizeServer(network, service, layout, *machine.gpu);
  const double clients = layout.micro_batch;
  const double running = std::clamp(memory.LargestBatch(), 1.0, clients);
  ServingTime time;
  time.load_s = kEngineStartS + memory.weights * std::min(machine.gpus, machine.gpus_per_node) / kDiskBytesPerS;
  const double peak_bytes_per_s = machine.gpu->memory_gb_per_s * 1e9 * layout.pp;
  if (service.output_tokens == 0) {
    const StepTimer::Cost all = timer.Step({0, running});
    time.first_token_alone_s = timer.Step({0, 1}).seconds;
    time.first_token_s = all.seconds;
    time.requests_per_s = layout.dp * running / all.seconds;
    time.bandwidth_share = all.bytes / all.seconds / peak_bytes_per_s;
    return time;
  }
  const StepTimer::Cost decode = timer.Step({running, 0});
  const double with_prompt = timer.Step({running, 1}).seconds;
  const double others = 1 - 1 / running;
  time.first_token_alone_s = constants.request_s + timer.Step({0, 1}).seconds;
  // While a request makes its tokens, each of the others ends once and is replaced by a new prompt.
  time.per_token_s = decode.seconds + (running - 1) * (with_prompt - decode.seconds) / service.output_tokens;
  time.first_token_s =
      constants.request_s + others * (decode.seconds + constants.prefills_ahead * with_prompt) + with_prompt;
  const double held_s = with_prompt + service.output_tokens * time.per_token_s;
  // Clients beyond the cache's room wait for a place.
  time.first_token_s += (clients / running - 1) * held_s;
  time.requests_per_s = layout.dp * clients / (time.first_token_s + (service.output_tokens - 1) * time.per_token_s);
  time.bandwidth_share = decode.bytes / decode.seconds / peak_bytes_per_s;
  return time;
}

}  // namespace unidle::predict
