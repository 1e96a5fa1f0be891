#include "predict/activations.h"

#include <algorithm>
#include <utility>

// What autograd saves for each operator, as the frameworks' code calls them.
namespace unidle::predict {
namespace {

using Sizes = std::vector<double>;

void Add(Sizes& sizes, double bytes, int times = 1) {
  sizes.insert(sizes.end(), static_cast<std::size_t>(times), bytes);
}

double Stream(const Job& job) { return job.Tokens() * job.ResidualShare() * job.network.hidden; }
double StreamBytes(const Job& job) { return Stream(job) * (job.Autocasts() ? 4 : job.recipe.ElementBytes()); }

void AddNorm(const Job& job, double elements, double input_bytes, Sizes& saved) {
  if (!job.ComposesNorm()) {
    Add(saved, input_bytes);
    return;
  }
  // An FP32 copy of the input, and the normalised value for the weight's gradient.
  Add(saved, 4 * elements);
  Add(saved, input_bytes, job.recipe.method == Method::kFull ? 1 : 0);
}

// Under autocast, and under PEFT's adapters, each matrix saves a copy of its own.
int CopiesOfInput(const Job& job, int parts) {
  const bool copies = job.Autocasts() || (job.recipe.method != Method::kFull && job.recipe.framework.hub_code);
  return copies && job.network.rms_norm && !job.recipe.compiled ? parts : 1;
}

double Scores(const Job& job, const Block& block) {
  return job.recipe.IsEager() ? job.Tokens() * block.heads / job.layout.tp * job.recipe.sequence : 0;
}

Sizes SavedScores(const Job& job, const Block& block) {
  const double scores = Scores(job, block);
  const double element = job.recipe.ElementBytes();
  if (scores == 0) {
    return {};
  }
  Sizes saved{scores * element};
  // Outside Megatron's kernel, softmax runs in FP32.
  Add(saved, 4 * scores, element < 4 && !job.FusesActivation() ? 1 : 0);
  if (job.network.attention_dropout) {
    saved.insert(saved.end(), {scores, scores * element});
  }
  return saved;
}

Sizes SavedByLayer(const Job& job, const Block& block) {
  const double element = job.recipe.ElementBytes();
  const double split = job.Tokens() / job.layout.tp * element;
  Sizes saved;
  saved.reserve(32);
  for (int norm = 0; norm < block.norms; ++norm) {
    AddNorm(job, Stream(job), StreamBytes(job), saved);
  }
  Add(saved, Stream(job) * element,
      CopiesOfInput(job, block.linears[0].parts) + CopiesOfInput(job, block.gated ? 2 : 1));
  Add(saved, Stream(job), job.network.dropout ? 2 : 0);
  if (block.head_norms) {
    const double bytes = split * (block.heads + block.kv_heads) * block.head_size;
    AddNorm(job, bytes / element, bytes, saved);
  }
  Add(saved, job.Tokens() * element * (block.linears[0].outputs + block.linears[1].inputs), block.latent > 0 ? 1 : 0);
  // Eager attention repeats the keys and values for each head.
  const double kv_heads = job.recipe.IsEager() ? block.heads : block.kv_heads;
  saved.insert(saved.end(), {split * block.heads * block.head_size, split * kv_heads * block.head_size,
                             split * kv_heads * block.value_size, split * block.heads * block.value_size});
  // A model that keeps the sequence first has to copy attention's output.
  Add(saved, split * block.heads * block.value_size, job.recipe.framework.fused_layer && !job.recipe.IsEager() ? 1 : 0);
  // Autocast takes the power in GPT-2's activation, and all that follows it, to FP32.
  const int plain = job.ComposesActivation() ? (job.Autocasts() ? 9 : 5) : 2;
  const int inner = block.gated ? (job.FusesActivation() ? 3 : 4) : plain;
  for (const double width : {block.mlp_width, block.active_experts * block.expert_width}) {
    const bool joined = block.gated && job.recipe.framework.fused_layer;
    Add(saved, 2 * split * width, joined && width > 0 ? 1 : 0);
    Add(saved, split * width, width > 0 ? inner - (joined ? 2 : 0) : 0);
  }
  Add(saved, job.Tokens() * block.active_experts * job.network.hidden * element, block.experts > 0 ? 2 : 0);
  return saved;
}

}  // namespace

Activations LayerActivations(const Job& job, const Block& block) {
  const double element = job.recipe.ElementBytes();
  const double whole = job.Tokens() * job.network.hidden * element;
  const double inner =
      job.Tokens() / job.layout.tp * element * std::max(block.mlp_width, block.active_experts * block.expert_width);
  const double scores = Scores(job, block) * element;
  Activations layer{.kept = SavedByLayer(job, block), .passing = {whole, scores}};
  const double widest = std::max(inner, scores);
  layer.gradients = {StreamBytes(job), whole, widest, widest};
  if (job.layout.tp > 1) {
    // Whole copies of the stream: the gathered input, and a partial sum or the gathered gradient and its product.
    Add(layer.passing, whole, 2);
    Add(layer.gradients, whole, 3);
  }
  const Sizes saved_scores = SavedScores(job, block);
  if (job.layout.recompute == Recompute::kFull) {
    layer.rebuilt = std::exchange(layer.kept, {StreamBytes(job)});
  } else if (job.layout.recompute == Recompute::kSelective && job.recipe.framework.selective_by_operator) {
    layer.rebuilt = std::exchange(layer.kept, {StreamBytes(job)});
    Add(layer.kept, job.Tokens() / job.layout.tp * element * block.heads * block.value_size);
    for (const Linear& linear : block.linears) {
      const double rows = job.Tokens() * (linear.is_expert ? block.active_experts : 1) *
                          (linear.cut == Linear::Cut::kRows ? job.ResidualShare() : 1);
      Add(layer.kept, rows * job.Local(linear).outputs * element / 2);
    }
  }
  Sizes& with_scores = job.layout.recompute == Recompute::kNone ? layer.kept : layer.rebuilt;
  with_scores.insert(with_scores.end(), saved_scores.begin(), saved_scores.end());
  return layer;
}

Activations HeadActivations(const Job& job) {
  const double element = job.recipe.ElementBytes();
  const double logits = job.OutputRows() * job.network.outputs / job.layout.tp;
  const double narrow = logits * element;
  const double copy = element < 4 ? 4 * logits : 0;
  Activations head;
  switch (job.LossKind()) {
    case Loss::kPlain:
      head = {.kept = {narrow}, .passing = {narrow}, .gradients = {narrow, narrow}};
      break;
    case Loss::kFp32:
      head = {.kept = {narrow, 4 * logits}, .passing = {copy}, .gradients = {4 * logits, 4 * logits}};
      break;
    case Loss::kInPlace:
      head = {.kept = {4 * logits}, .passing = {narrow, job.FusesActivation() ? 0 : copy}, .gradients = {narrow}};
      break;
    case Loss::kFused:
      head = {.kept = {narrow}, .gradients = {narrow}};
      break;
    case Loss::kChunked:
      head = {.kept = {narrow}, .passing = {copy / 8}, .gradients = {logits / 2, logits / 2}};
      break;
  }
  AddNorm(job, Stream(job), StreamBytes(job), head.kept);
  Add(head.kept, Stream(job) * element);
  return head;
}

}  // namespace unidle::predict
