#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/amounts.h"
#include "base/text.h"
#include "cli/plan_workload.h"
#include "cli/values.h"

// How a model from a config is trained or served.
namespace unidle::cli {
namespace {

using predict::Given;
using predict::Recipe;
using Assumed = std::vector<Assumption>;

constexpr int kLargestBatch = 1 << 17;
constexpr int kLongestSequence = 1 << 24;

template <typename Enum>
Result<Enum> Pick(const char* flag, const std::string& text, std::span<const std::string_view> names, Enum otherwise) {
  return text.empty() ? otherwise : static_cast<Enum>(UNIDLE_TRY(OneOf(flag, text, names)));
}

Result<NumberType> TypeFrom(const char* flag, const std::string& text, Words names) {
  const std::string_view name = *(names.begin() + UNIDLE_TRY(OneOf(flag, text, names)));
  const std::string_view as_float = name == "int8" ? "fp8" : (name == "int4" ? "fp4" : name);
  return static_cast<NumberType>(std::ranges::find(NumberTypeNames(), as_float) - NumberTypeNames().begin());
}

Result<Given> GivenFrom(const WorkloadFlags& flags, const Network& network) {
  Given given{.sequence_parallel = flags.sequence_parallel};
  given.tp = UNIDLE_TRY(WholeIfGiven("--tp", flags.tp, 1, 1024));
  given.pp = UNIDLE_TRY(WholeIfGiven("--pp", flags.pp, 1, 1024));
  given.cp = UNIDLE_TRY(WholeIfGiven("--cp", flags.cp, 1, 1024));
  given.ep = UNIDLE_TRY(WholeIfGiven("--ep", flags.ep, 1, 1024));
  given.zero = UNIDLE_TRY(WholeIfGiven("--zero", flags.zero, 0, 3));
  given.micro_batch = UNIDLE_TRY(WholeIfGiven("--micro-batch", flags.micro_batch, 1, 1 << 15));
  given.accumulation = UNIDLE_TRY(WholeIfGiven("--accumulation", flags.accumulation, 1, 1 << 15));
  given.interleave = UNIDLE_TRY(WholeIfGiven("--interleave", flags.interleave, 1, 64));
  if (!flags.recompute.empty()) {
    given.recompute =
        UNIDLE_TRY(Pick("--recompute", flags.recompute, predict::kRecomputeNames, predict::Recompute::kNone));
  }
  if (!flags.stages.empty()) {
    for (const std::string_view part : Split(flags.stages, ',')) {
      given.stages.push_back(UNIDLE_TRY(WholeNumber("--stages", std::string(Trim(part)), 0, 1024)));
    }
    const auto count = static_cast<int>(given.stages.size());
    if (std::accumulate(given.stages.begin(), given.stages.end(), 0L) != std::ssize(network.layers) ||
        given.pp.value_or(count) != count) {
      return InputError(fmt::format("--stages: give one number for each stage, adding up to the model's {} layers",
                                    network.layers.size()));
    }
    given.pp = count;
  }
  if (given.ep > 1 && !network.HasExperts()) {
    return InputError("--ep: this model has no experts");
  }
  return given;
}

Result<Recipe> RecipeFrom(const WorkloadFlags& flags, const Network& network) {
  Recipe recipe{.compiled = flags.compile, .optimizer_in_backward = flags.optimizer_in_backward};
  std::vector<std::string_view> frameworks;
  std::ranges::transform(predict::Frameworks(), std::back_inserter(frameworks), &predict::Framework::name);
  recipe.framework =
      predict::Frameworks()[UNIDLE_TRY(Pick<std::size_t>("--framework", flags.framework, frameworks, 0))];
  recipe.optimizer = UNIDLE_TRY(Pick("--optimizer", flags.optimizer, predict::kOptimizerNames, recipe.optimizer));
  // Megatron-LM trains GPT-2-style models with its own fused softmax, as in its papers, unless told otherwise.
  const bool is_classic = recipe.framework.name == "megatron" && network.type == "gpt2";
  recipe.attention = UNIDLE_TRY(Pick("--attention", flags.attention, predict::kAttentionNames,
                                     is_classic ? predict::Attention::kEager : recipe.attention));
  if (!flags.loss.empty()) {
    recipe.loss = UNIDLE_TRY(Pick("--loss", flags.loss, predict::kLossNames, predict::Loss::kPlain));
  }
  if (!flags.precision.empty()) {
    recipe.precision = UNIDLE_TRY(TypeFrom("--precision", flags.precision, {"fp32", "tf32", "bf16", "fp16", "fp8"}));
  }
  recipe.lora_rank = UNIDLE_TRY(WholeIfGiven("--lora-rank", flags.lora_rank, 1, 4096)).value_or(16);
  recipe.allocator = UNIDLE_TRY(predict::AllocatorSettings::Parse(flags.allocator));
  const auto sequence = UNIDLE_TRY(WholeIfGiven("--seq-len", flags.sequence, 1, kLongestSequence));
  const double usual = network.fixed_sequence > 0 ? network.fixed_sequence
                                                  : std::min(network.positions > 0 ? network.positions : 4096, 4096.0);
  recipe.sequence = sequence ? *sequence : usual;
  return recipe;
}

void AssumeForTraining(const WorkloadFlags& flags, const predict::Training& training, Assumed& assumed) {
  const Network& network = training.network;
  const Recipe& recipe = training.recipe;
  if (flags.sequence.empty() && network.fixed_sequence == 0) {
    assumed.push_back({"sequence_length", fmt::format("Sequences of {} tokens, with no padding (--seq-len).",
                                                      FormatAmount(recipe.sequence))});
  }
  if (network.positions > 0 && recipe.sequence > network.positions) {
    assumed.push_back({"beyond_positions", fmt::format("The model was built for {} positions, fewer than --seq-len.",
                                                       FormatAmount(network.positions))});
  }
  if (!training.global_batch && training.given.accumulation && !training.given.micro_batch) {
    assumed.push_back({"global_batch", "The global batch is whatever the best micro-batch gives (--global-batch)."});
  } else if (!training.global_batch && !training.given.accumulation) {
    assumed.push_back(
        {"global_batch", fmt::format("A global batch of {} samples, or the next that a layout allows (--global-batch).",
                                     training.usual_batch)});
  }
  if (flags.framework.empty() && !recipe.framework.hub_code) {
    assumed.push_back(
        {"framework",
         "Lean PyTorch code. Hugging Face's Trainer needs more memory: for that, add --framework transformers."});
  }
  if (network.HasExperts()) {
    assumed.push_back(
        {"even_routing",
         "Tokens choose their experts evenly. No training run of such a model was available to check against."});
  }
}

}  // namespace

Result<predict::Training> TrainingFrom(const WorkloadFlags& flags, const Network& network, Assumed& assumed) {
  const auto recipe = UNIDLE_TRY(RecipeFrom(flags, network));
  const Given asked = UNIDLE_TRY(GivenFrom(flags, network));
  predict::Training training{network, recipe, !flags.precision.empty(), !flags.framework.empty(), asked};
  training.global_batch = UNIDLE_TRY(WholeIfGiven("--global-batch", flags.global_batch, 1, 1 << 24));
  training.SetMethod(UNIDLE_TRY(Pick("--method", flags.method, predict::kMethodNames, predict::Method::kFull)));
  if (!flags.lora_rank.empty() && training.recipe.method == predict::Method::kFull) {
    return InputError("--lora-rank needs --method lora or qlora");
  }
  Given& given = training.given;
  if (given.zero > training.recipe.framework.highest_zero) {
    return InputError(fmt::format("--framework {} has --zero 0 and 1 only", training.recipe.framework.name));
  }
  if (flags.optimizer_in_backward) {
    if (given.accumulation > 1) {
      return InputError("--optimizer-in-backward keeps no gradients, so it cannot accumulate them");
    }
    given.accumulation = 1;
  }
  // Steps are of one size on any hardware.
  if (!flags.steps.empty() && !training.global_batch) {
    return InputError("--steps needs --global-batch, so that every option does the same work");
  }
  AssumeForTraining(flags, training, assumed);
  return training;
}

Result<predict::Serving> ServingFrom(const WorkloadFlags& flags, const Network& network, Assumed& assumed) {
  predict::Serving serving{.network = network, .given = UNIDLE_TRY(GivenFrom(flags, network))};
  predict::Service& service = serving.service;
  const bool generates = network.causal && network.output_for_each_token;
  const double usual = network.fixed_sequence > 0
                           ? network.fixed_sequence
                           : std::min(1024.0, network.positions > 0 ? network.positions / (generates ? 2 : 1) : 1024);
  service.input_tokens = UNIDLE_TRY(WholeIfGiven("--input-tokens", flags.input_tokens, 1, kLongestSequence))
                             .value_or(static_cast<int>(std::max(1.0, usual)));
  service.output_tokens =
      generates ? UNIDLE_TRY(WholeIfGiven("--output-tokens", flags.output_tokens, 1, kLongestSequence)).value_or(256)
                : 0;
  if (!flags.precision.empty()) {
    service.weights =
        UNIDLE_TRY(TypeFrom("--precision", flags.precision, {"fp32", "bf16", "fp16", "fp8", "fp4", "int8", "int4"}));
    service.unpacks = Lower(flags.precision).starts_with("int");
  } else if (network.stored_type) {
    service.weights = *network.stored_type;
    service.unpacks = service.weights == NumberType::kFp4;
    assumed.push_back(
        {"stored_precision", fmt::format("Weights of {} bits, as the config says that they are stored (--precision).",
                                         8 * BytesOf(service.weights))});
  }
  service.cache = service.weights == NumberType::kFp32 ? service.weights : service.cache;
  if (!flags.kv_precision.empty()) {
    service.cache = UNIDLE_TRY(TypeFrom("--kv-precision", flags.kv_precision, {"fp32", "bf16", "fp16", "fp8"}));
  }
  serving.batch = UNIDLE_TRY(WholeIfGiven("--batch", flags.batch, 1, kLargestBatch));
  serving.first_token_s = UNIDLE_TRY(SecondsIfGiven("--ttft", flags.ttft));
  serving.per_token_s = UNIDLE_TRY(SecondsIfGiven("--tpot", flags.tpot));
  if (generates && network.positions > 0 && service.input_tokens + service.output_tokens > network.positions) {
    assumed.push_back(
        {"beyond_positions", fmt::format("The model was built for {} positions, fewer than a request has.",
                                         FormatAmount(network.positions))});
  }
  if (!serving.batch) {
    assumed.push_back(
        {"serving_batch",
         fmt::format("A server that is always busy, with the largest batch up to 256 that {} (--batch).",
                     serving.per_token_s || !generates ? "meets the limits" : "gives a token every 50 ms")});
  }
  assumed.push_back({"load_time", "Loading takes 30 s, and the time to read the weights at 2 GB/s on each node."});
  return serving;
}

}  // namespace unidle::cli
