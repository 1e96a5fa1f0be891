#include "predict/layer_time.h"

#include <algorithm>
#include <array>

// The small numbers here count how often an operator reads or writes each element, and how many kernels it launches.
namespace unidle::predict {

Pass& Pass::operator+=(const Pass& other) {
  compute += other.compute;
  communication += other.communication;
  host += other.host;
  return *this;
}

Passes& Passes::operator+=(const Passes& other) {
  forward += other.forward;
  backward += other.backward;
  return *this;
}

Pass LayerTimer::Kernels(double bytes, double calls) const {
  return {device_.Pointwise(bytes, calls), 0, calls * call_s_};
}

// A product comes with transposes and views, which cost the host as much again.
Pass LayerTimer::Multiply(const Product& product, NumberType type) const {
  return {device_.Matmul(product, type), 0, 2 * call_s_};
}

Pass LayerTimer::Talk(double seconds, double calls) const { return {0, seconds, calls * constants_.host_collective_s}; }

Passes LayerTimer::Products(const Block& block, const Linear& linear) const {
  const Recipe& recipe = job_.recipe;
  const Linear local = job_.Local(linear);
  const double element = recipe.ElementBytes();
  const double copies = linear.is_expert ? block.experts / job_.layout.ep : 1;
  const double tokens = job_.Tokens() * (linear.is_expert ? block.active_experts : 1);
  const double rows = std::max(1.0, tokens / copies);
  const double parts = recipe.framework.fused_layer || !job_.network.rms_norm ? 1 : local.parts;
  const double columns = local.outputs / parts;
  const double weights = copies * local.inputs * local.outputs;
  Passes passes{Multiply({rows, columns, local.inputs, copies}, recipe.precision) * parts,
                Multiply({rows, local.inputs, columns, copies}, recipe.precision) * parts};
  passes.backward += Kernels((parts - 1) * 3 * element * tokens * local.inputs, parts - 1);
  if (recipe.method == Method::kFull) {
    passes.backward += Multiply({columns, local.inputs, rows, copies}, recipe.precision) * parts;
    passes.backward += linear.bias ? Kernels(element * tokens * local.outputs, 1) : Pass{};
  } else if (!linear.is_expert) {
    passes += Adapters(local);
  }
  if (recipe.method == Method::kQlora) {
    const Pass unpack = Kernels((0.5 + element) * weights, 2.0 * local.parts);
    passes += {unpack, unpack};
  }
  if (job_.Autocasts()) {
    // The weights and the FP32 stream are cast, and their gradients cast back.
    const double stream = linear.cut == Linear::Cut::kRows ? 0 : parts * tokens * local.inputs;
    const Pass casts = Kernels(6 * (weights + stream), (stream > 0 ? 2 : 1) * parts);
    passes += {casts, casts};
  }
  if (recipe.precision == NumberType::kFp8) {
    // Each operand is read for its largest value, read again, and written in both orientations. The stream is cast
    // before it is gathered.
    const double share = linear.is_expert ? 1 : job_.ResidualShare();
    const bool reads_stream = linear.cut == Linear::Cut::kColumns;
    passes += {Kernels(6 * (tokens * local.inputs * (reads_stream ? share : 1) + weights), 4),
               Kernels(6 * tokens * local.outputs * (reads_stream ? 1 : share), 2)};
  }
  if (linear.is_expert && recipe.framework.hub_code) {
    passes.forward.host *= copies;  // A loop over the experts.
    passes.backward.host *= copies;
  }
  return passes;
}

// The thin products are bound by reading their input and writing their output, which is then scaled and added.
Passes LayerTimer::Adapters(const Linear& local) const {
  const double bytes = job_.Tokens() * job_.recipe.ElementBytes();
  const double inputs = local.parts * local.inputs;
  const bool compiled = job_.recipe.compiled;
  return {Kernels(bytes * (inputs + (compiled ? 2 : 6) * local.outputs), local.parts * (compiled ? 2 : 4)),
          Kernels(bytes * ((compiled ? 3 : 5) * inputs + (compiled ? 2 : 4) * local.outputs), local.parts * 6)};
}

Passes LayerTimer::FusedAttention(const Block& block) const {
  const double tokens = job_.Tokens() / job_.layout.tp;
  const double keys = block.KeysMet(job_.recipe.sequence, job_.network.causal);
  const double width = block.head_size + block.value_size;
  const double flops = 2 * tokens * block.heads * width * keys;
  const double bytes = tokens * (block.heads + block.kv_heads) * width * job_.recipe.ElementBytes();
  // Drawing a random number for each score costs about a fifth.
  const double slowdown = job_.network.attention_dropout ? 1.2 : 1;
  const bool tuned = job_.recipe.attention == Attention::kFlash3;
  const auto pass = [&](double times) {
    return Pass{device_.Attention(times * flops * slowdown, times * bytes, keys, block.head_size,
                                  job_.recipe.ActivationType(), tuned),
                0, 4 * call_s_ * job_.layout.cp};
  };
  // The backward pass has five products, since it makes the scores again. Around it, the queries' gradient is summed
  // in FP32 and converted, and the gradients are joined if Q, K and V came from one product.
  const bool joined = job_.recipe.framework.fused_layer || !job_.network.rms_norm;
  Passes passes{pass(1), pass(2.5)};
  passes.backward += Kernels(14 * tokens * block.heads * block.head_size + (joined ? 1.5 * bytes : 0), joined ? 3 : 2);
  return passes;
}

Passes LayerTimer::EagerAttention(const Block& block) const {
  const Recipe& recipe = job_.recipe;
  const double queries = recipe.sequence / job_.layout.cp;
  const double heads = job_.layout.micro_batch * block.heads / job_.layout.tp;
  const double element = recipe.ElementBytes();
  const double scores = heads * queries * recipe.sequence;
  const Pass spread = Multiply({queries, recipe.sequence, block.head_size, heads}, recipe.ActivationType());
  const Pass gather = Multiply({queries, block.value_size, recipe.sequence, heads}, recipe.ActivationType());
  Passes passes{spread, spread};
  passes += {gather, gather * 3};
  // Scaling, the mask and softmax are one kernel or three.
  const double steps = job_.FusesActivation() ? 1 : (job_.network.causal ? 4 : 3);
  passes += {Kernels(2 * steps * element * scores, steps), Kernels((2 * steps + 1) * element * scores, steps)};
  if (job_.network.attention_dropout) {
    passes += {Kernels((2 * element + 1) * scores, 1), Kernels((2 * element + 1) * scores, 1)};
  }
  const Pass transposes = Kernels(2 * element * heads * queries * 2 * (block.head_size + block.value_size), 4);
  return passes += {transposes, transposes};
}

Passes LayerTimer::Norms(double elements, double count) const {
  const double element = job_.Autocasts() ? 4 : job_.recipe.ElementBytes();
  if (job_.ComposesNorm()) {
    return Passes{Kernels(36 * elements, 8), Kernels(70 * elements, 12)} * count;
  }
  const double saved = job_.recipe.compiled ? 1 : 0;  // The compiler joins it to the residual.
  return Passes{Kernels((2 - saved) * element * elements, 1), Kernels((5 - 2 * saved) * element * elements, 3)} * count;
}

Passes LayerTimer::Pointwise(const Block& block) const {
  const Network& network = job_.network;
  const Recipe& recipe = job_.recipe;
  const double element = recipe.ElementBytes();
  const double residual = job_.Tokens() * job_.ResidualShare() * network.hidden;
  const double split = job_.Tokens() / job_.layout.tp;
  const double queries_and_keys = split * (block.heads + block.kv_heads) * block.head_size;
  const double inner = split * (block.mlp_width + block.active_experts * block.expert_width) * element;
  const auto both = [&](double bytes, std::array<double, 4> counts) {
    return Passes{Kernels(counts[0] * bytes, counts[1]), Kernels(counts[2] * bytes, counts[3])};
  };
  Passes passes = Norms(residual, block.norms);
  passes += both(residual * (job_.Autocasts() ? 4 : element), {6, 2, 6, 2});
  if (network.dropout) {
    passes += both(residual * (2 * element + 1), {job_.FusesActivation() ? 0.4 : 2, 2, 2, 2});
  }
  if (block.head_norms) {
    passes += Norms(queries_and_keys / 2, 2);
  }
  if (network.rotary) {
    const bool fused = recipe.framework.fused_layer || recipe.compiled;
    passes += both(queries_and_keys * (job_.Autocasts() ? 4 : element),
                   fused ? std::array{2., 2., 2., 2.} : std::array{10., 10., 12., 14.});
  }
  if (block.gated) {
    passes += both(inner, job_.FusesActivation() ? std::array{3., 1., 5., 1.} : std::array{5., 2., 9., 3.});
  } else {
    passes += job_.ComposesActivation() ? both(inner * (job_.Autocasts() ? 2 : 1), {18, 8, 30, 12})
                                        : both(inner, {2, 1, 3, 1});
  }
  if (block.experts > 0) {
    // Routing, and moving each token to its experts and back.
    passes += both(job_.Tokens() * block.active_experts * network.hidden * element, {5, 12, 6, 10});
  }
  return passes;
}

Passes LayerTimer::Exchanges(const Block& block, const Passes& attention) const {
  const Layout& layout = job_.layout;
  const double element = job_.recipe.ElementBytes();
  const double residual = job_.Tokens() * job_.network.hidden * element;
  Passes passes;
  if (layout.tp > 1) {
    const double calls = layout.sequence_parallel ? 4 : 2;
    // Half of the exchanges are gathers, which FP8 halves.
    const double narrowed = residual * (job_.recipe.precision == NumberType::kFp8 ? 0.75 : 1);
    const double each = layout.sequence_parallel ? fabric_.AllGather(narrowed, job_.TensorGroup())
                                                 : fabric_.AllReduce(residual, job_.TensorGroup());
    passes = {Talk(calls * each, calls), Talk(calls * each, calls)};
    if (job_.recipe.framework.overlaps_tensor_backward) {
      // The reduction of a block's input gradient runs beside its weight gradient, as does gathering the input again.
      const double beside = (layout.sequence_parallel ? 4 : 2) * each;
      const double cover =
          2 * device_.Matmul({block.linears[0].outputs / layout.tp, job_.network.hidden, job_.Tokens()},
                             job_.recipe.precision);
      passes.backward = Talk((layout.sequence_parallel ? 2 * each : 0) + Exposed(beside, cover, constants_),
                             layout.sequence_parallel ? 6 : 2);
    }
  }
  if (layout.cp > 1) {
    const double keys = job_.Tokens() * block.kv_heads / layout.tp * (block.head_size + block.value_size) * element;
    const double ring = (layout.cp - 1) * fabric_.Send(keys, job_.ContextGroup());
    const auto beside = [&](double seconds, const Pass& pass) {
      return Talk(Exposed(seconds, pass.compute, constants_), layout.cp - 1);
    };
    passes += {beside(ring, attention.forward), beside(3 * ring, attention.backward)};
  }
  if (layout.ep > 1 && block.experts > 0) {
    const Pass there_and_back = Talk(2 * fabric_.AllToAll(residual * block.active_experts, job_.ExpertGroup()), 3);
    passes += {there_and_back, there_and_back};
  }
  return passes;
}

Passes LayerTimer::Layer(const Block& block) const {
  Passes products;
  for (const Linear& linear : block.linears) {
    products += Products(block, linear);
  }
  const Passes attention = job_.recipe.IsEager() ? EagerAttention(block) : FusedAttention(block);
  const Passes pointwise = Pointwise(block);
  Passes passes = Exchanges(block, attention);
  passes += products;
  passes += attention;
  passes += pointwise;
  if (job_.layout.recompute == Recompute::kFull) {
    passes.backward += passes.forward;
  } else if (job_.layout.recompute == Recompute::kSelective) {
    if (job_.recipe.framework.selective_by_operator) {
      // The last product is never needed again, so keeping every other one leaves a third to redo.
      passes.backward += products.forward * (1.0 / 3);
      passes.backward += pointwise.forward;
    }
    if (job_.recipe.IsEager() || !job_.recipe.framework.selective_by_operator) {
      passes.backward += attention.forward;
    }
  }
  return passes;
}

Passes LayerTimer::Embedding() const {
  const double bytes = job_.Tokens() * job_.network.hidden * job_.recipe.ElementBytes();
  const Pass sum = Talk(fabric_.AllReduce(bytes, job_.TensorGroup()), job_.layout.tp > 1 ? 1 : 0);
  Passes passes{Kernels(4 * bytes, 4), Kernels(4 * bytes, 6)};
  return passes += {sum, {}};
}

Passes LayerTimer::Head() const {
  const Network& network = job_.network;
  const double rows = job_.OutputRows();
  const double columns = network.outputs / job_.layout.tp;
  const NumberType type = job_.recipe.ActivationType();
  Passes passes = Norms(job_.Tokens() * job_.ResidualShare() * network.hidden, 1);
  if (columns == 0) {
    return passes;
  }
  passes += {Multiply({rows, columns, network.hidden}, type), Multiply({rows, network.hidden, columns}, type)};
  if (job_.recipe.method == Method::kFull) {
    passes.backward += Multiply({columns, network.hidden, rows}, type);
  }
  // Bytes moved for each logit in each pass, in the order of Loss.
  const double element = job_.recipe.ElementBytes();
  const std::array<double, 5> moved = {4 * element, element + 18, element + 20, 2 * element, element + 18};
  const double bytes = rows * columns * moved[static_cast<std::size_t>(job_.LossKind())];
  passes += {Kernels(bytes, 8), Kernels(bytes, 6)};
  if (job_.layout.tp > 1) {
    const double input = fabric_.AllReduce(rows * network.hidden * element, job_.TensorGroup());
    passes += {Talk(3 * fabric_.AllReduce(4 * rows, job_.TensorGroup()), 3), Talk(input, 1)};
  }
  return passes;
}

}  // namespace unidle::predict
