#include "cli/plan_workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/values.h"
#include "clients/model_hub.h"
#include "formats/plan/readers.h"
#include "node/dry_run.h"
#include "predict/plan.h"

namespace unidle::cli {
namespace {

using predict::Given;
using predict::Recipe;
using Assumed = std::vector<Assumption>;

constexpr const char* kTraining = "Training";
constexpr const char* kLayout = "Layout (what is not given is searched)";
constexpr const char* kServing = "Serving";
constexpr const char* kDryRun = "Dry run";
constexpr int kMostRanks = 1 << 17;
constexpr int kLongestSequence = 1 << 24;

template <typename Enum>
Result<Enum> Choice(const char* flag, const std::string& text, std::span<const std::string_view> names,
                    Enum otherwise) {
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
        UNIDLE_TRY(Choice("--recompute", flags.recompute, predict::kRecomputeNames, predict::Recompute::kNone));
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
  recipe.method = UNIDLE_TRY(Choice("--method", flags.method, predict::kMethodNames, recipe.method));
  const char* usual_framework = recipe.method == predict::Method::kFull ? "pytorch" : "transformers";
  recipe.framework = predict::Frameworks()[UNIDLE_TRY(
      OneOf("--framework", flags.framework.empty() ? usual_framework : flags.framework, frameworks))];
  recipe.optimizer = UNIDLE_TRY(Choice("--optimizer", flags.optimizer, predict::kOptimizerNames, recipe.optimizer));
  // Megatron-LM trains GPT-2-style models with its own fused softmax, as in its papers, unless told otherwise.
  const bool is_classic = recipe.framework.name == "megatron" && network.type == "gpt2";
  recipe.attention = UNIDLE_TRY(Choice("--attention", flags.attention, predict::kAttentionNames,
                                       is_classic ? predict::Attention::kEager : recipe.attention));
  if (!flags.loss.empty()) {
    recipe.loss = UNIDLE_TRY(Choice("--loss", flags.loss, predict::kLossNames, predict::Loss::kPlain));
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
  if (!training.global_batch && !training.given.accumulation) {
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

Result<predict::Training> TrainingFrom(const WorkloadFlags& flags, const Network& network, Assumed& assumed) {
  predict::Training training{network, UNIDLE_TRY(RecipeFrom(flags, network)), !flags.precision.empty(),
                             UNIDLE_TRY(GivenFrom(flags, network))};
  training.global_batch = UNIDLE_TRY(WholeIfGiven("--global-batch", flags.global_batch, 1, 1 << 24));
  training.usual_batch = training.recipe.method == predict::Method::kFull ? 256 : 32;
  Given& given = training.given;
  if (given.zero > training.recipe.framework.highest_zero && training.recipe.framework.name == "nanotron") {
    return InputError("nanotron has --zero 0 and 1 only");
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
  if (given.accumulation && !given.micro_batch && !training.global_batch) {
    training.global_batch = training.usual_batch;
    assumed.push_back(
        {"global_batch", fmt::format("A global batch of {} samples (--global-batch).", training.usual_batch)});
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
  serving.batch = UNIDLE_TRY(WholeIfGiven("--batch", flags.batch, 1, kMostRanks));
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

Result<predict::DryRun> DryRunFrom(const WorkloadFlags& flags, Assumed& assumed) {
  const int steps = UNIDLE_TRY(WholeIfGiven("--dry-run-steps", flags.dry_run_steps, 2, 100)).value_or(3);
  const double timeout_s = UNIDLE_TRY(SecondsIfGiven("--dry-run-timeout", flags.dry_run_timeout)).value_or(600);
  UNIDLE_TRY(predict::AllocatorSettings::Parse(flags.allocator));
  Progress progress;
  progress.Show("Running the script without a GPU");
  Result<Recording> recording =
      node::RecordDryRun(flags.command, steps, DurationOf(timeout_s).value_or(std::chrono::hours{24}));
  progress.Clear();
  predict::DryRun dry_run{UNIDLE_TRY(std::move(recording))};
  dry_run.allocator = UNIDLE_TRY(
      predict::AllocatorSettings::Parse(flags.allocator.empty() ? dry_run.recording.allocator : flags.allocator));
  assumed.insert(assumed.end(), dry_run.recording.assumptions.begin(), dry_run.recording.assumptions.end());
  assumed.push_back({"data_keeps_up", "Data arrives as fast as the GPU takes it, and cuDNN needs no workspace."});
  return dry_run;
}

// Before the dry run, which is slow.
struct Length {
  std::optional<double> tokens, steps, epochs, dataset_tokens, dataset_samples;
};

Result<Length> LengthFrom(const WorkloadFlags& flags) {
  Length length;
  length.tokens = UNIDLE_TRY(Large("--tokens", flags.tokens));
  length.steps = UNIDLE_TRY(Large("--steps", flags.steps));
  length.epochs = UNIDLE_TRY(Large("--epochs", flags.epochs));
  length.dataset_tokens = UNIDLE_TRY(Large("--dataset-tokens", flags.dataset_tokens));
  length.dataset_samples = UNIDLE_TRY(Large("--dataset-samples", flags.dataset_samples));
  if (std::ranges::count_if(std::array{length.tokens, length.steps, length.epochs},
                            [](const auto& n) { return n.has_value(); }) > 1) {
    return InputError("give one of --tokens, --steps and --epochs");
  }
  if ((length.dataset_tokens && length.dataset_samples) || (flags.serve && (length.steps || length.epochs))) {
    return InputError(
        "give one of --dataset-tokens and --dataset-samples; with --serve, only --tokens counts the work");
  }
  if (!length.tokens && !length.steps && (length.dataset_tokens || length.dataset_samples)) {
    length.epochs = length.epochs.value_or(1);
  }
  return length;
}

Result<std::optional<double>> WorkOf(Length length, const predict::Request& request) {
  const auto* dry_run = std::get_if<predict::DryRun>(&request.workload);
  if (length.steps) {
    return *length.steps * (dry_run != nullptr ? dry_run->recording.ranks
                                               : *std::get<predict::Training>(request.workload).global_batch);
  }
  if (length.epochs && length.dataset_tokens) {
    length.tokens = *length.epochs * *length.dataset_tokens;
  } else if (length.epochs) {
    const auto samples =
        length.dataset_samples || dry_run == nullptr ? length.dataset_samples : dry_run->recording.samples_per_epoch;
    if (!samples || !SamplesPerWork(request)) {
      return InputError("--epochs needs --dataset-samples or --dataset-tokens, or give --steps");
    }
    return *length.epochs * *samples / *SamplesPerWork(request);
  }
  if (length.tokens && !TokensPerWork(request)) {
    return InputError("this job's work is not counted in tokens; give --steps or --epochs");
  }
  return length.tokens ? std::optional(*length.tokens / *TokensPerWork(request)) : std::nullopt;
}

// A flag that would have no effect is an error, since the user believes that it has one.
Status RefuseUnused(WorkloadFlags& flags) {
  const bool is_dry = !flags.command.empty();
  for (const Option& option : flags.Options()) {
    if (!IsGiven(option)) {
      continue;
    }
    const std::string& group = option.group;
    if (is_dry && (group == kTraining || group == kLayout || group == kServing || option.name == "--precision")) {
      return InputError(option.name + " is for a model's config; a dry run takes that from the script");
    }
    if (!is_dry && (group == kDryRun || (group == kServing && !flags.serve))) {
      return InputError(option.name + (group == kDryRun ? " needs a command after --" : " needs --serve"));
    }
    if (flags.serve && (group == kTraining || option.name == "--allocator" ||
                        (group == kLayout && !IsOneOf(option.name, {"--tp", "--pp"})))) {
      return InputError(option.name +
                        " is for training; with --serve, see --input-tokens, --output-tokens and --batch");
    }
  }
  return {};
}

}  // namespace

std::vector<Option> WorkloadFlags::Options() {
  constexpr const char* kLength = "How much work";
  return {
      {"model", &model, "MODEL", "A Hugging Face config.json, its folder, or a name on the hub"},
      {"--precision", &precision, "TYPE", "fp32, tf32, bf16 (the default), fp16 or fp8; to serve also fp4, int8, int4"},
      {"--allocator", &allocator, "OPTIONS", "As in PYTORCH_CUDA_ALLOC_CONF"},
      {"--tokens", &tokens, "N", "To train on or to generate, such as 10B", kLength},
      {"--steps", &steps, "N", "Optimizer steps", kLength},
      {"--epochs", &epochs, "N", "Of the dataset, whose size a dry run can see", kLength},
      {"--dataset-tokens", &dataset_tokens, "N", "The dataset's size", kLength},
      {"--dataset-samples", &dataset_samples, "N", "Or that, in samples", kLength},
      {"--method", &method, "NAME", "full (the default), lora or qlora", kTraining},
      {"--framework", &framework, "NAME",
       "pytorch (the default), transformers (that for adapters), deepspeed, megatron, nanotron, torchtitan, torchtune",
       kTraining},
      {"--seq-len", &sequence, "N", "Tokens in a sample (up to 4096)", kTraining},
      {"--global-batch", &global_batch, "N", "Samples in a step (256; 32 for adapters)", kTraining},
      {"--optimizer", &optimizer, "NAME", "adamw (the default), adamw-8bit, sgd or adafactor", kTraining},
      {"--attention", &attention, "NAME", "eager, flash (the default) or flash3", kTraining},
      {"--loss", &loss, "NAME", "plain, fp32, in-place, fused or chunked (the framework's)", kTraining},
      {"--lora-rank", &lora_rank, "N", "Of the adapters, on every matrix (16)", kTraining},
      {"--compile", &compile, "", "With torch.compile", kTraining},
      {"--optimizer-in-backward", &optimizer_in_backward, "", "Each gradient is applied and freed at once", kTraining},
      {"--micro-batch", &micro_batch, "N", "Samples in one pass", kLayout},
      {"--accumulation", &accumulation, "N", "Passes in a step", kLayout},
      {"--zero", &zero, "0-3", "0 is DDP, and 3 is FSDP's full sharding", kLayout},
      {"--recompute", &recompute, "NAME", "none, selective or full", kLayout},
      {"--tp", &tp, "N", "Tensor parallelism", kLayout},
      {"--pp", &pp, "N", "Pipeline stages", kLayout},
      {"--stages", &stages, "N,N,...", "The layers of each stage", kLayout},
      {"--interleave", &interleave, "N", "Chunks of layers in each stage", kLayout},
      {"--cp", &cp, "N", "Context parallelism", kLayout},
      {"--ep", &ep, "N", "Expert parallelism", kLayout},
      {"--sequence-parallel", &sequence_parallel, "", "With --tp", kLayout},
      {"--serve", &serve, "", "Plan a server instead", kServing},
      {"--input-tokens", &input_tokens, "N", "Of a request (1024)", kServing},
      {"--output-tokens", &output_tokens, "N", "Of its answer (256)", kServing},
      {"--batch", &batch, "N", "Requests in flight", kServing},
      {"--kv-precision", &kv_precision, "TYPE", "Of the cache: bf16 (the default) or fp8", kServing},
      {"--ttft", &ttft, "TIME", "Limit on the time to the first token, such as 500ms", kServing},
      {"--tpot", &tpot, "TIME", "Limit on the time for each later token", kServing},
      {"--dry-run-steps", &dry_run_steps, "N", "Optimizer steps to record (3)", kDryRun},
      {"--dry-run-timeout", &dry_run_timeout, "TIME", "How long that may take (10m)", kDryRun},
  };
}

Status WorkloadFlags::Describe(predict::Request& request, Assumed& assumed) {
  if (model.empty() == command.empty()) {
    return InputError("name a model's config, or a command after --, as in: unidle plan -- python train.py");
  }
  UNIDLE_TRY(RefuseUnused(*this));
  const Length length = UNIDLE_TRY(LengthFrom(*this));
  if (!length.tokens && !length.steps && !length.epochs &&
      (request.deadline_s || request.budget || request.egress_bytes)) {
    return InputError("--deadline, --budget and --egress need the amount of work: --tokens, --steps or --epochs");
  }
  if (model.ends_with(".py")) {
    return InputError("to plan a script, put its command after --, as in: unidle plan -- python train.py");
  }
  if (command.empty()) {
    Input input = UNIDLE_TRY(OpenModelConfig(model));
    const Network network = UNIDLE_TRY(ReadModelConfig(input));
    if (network.tower_parameters > 0) {
      assumed.push_back(
          {"text_only", "Inputs are text. The vision tower's weights count, and its work on images does not."});
    }
    if (serve) {
      request.workload = UNIDLE_TRY(ServingFrom(*this, network, assumed));
    } else {
      request.workload = UNIDLE_TRY(TrainingFrom(*this, network, assumed));
      std::get<predict::Training>(request.workload).batch_may_grow = request.gpus.has_value();
    }
  } else {
    request.workload = UNIDLE_TRY(DryRunFrom(*this, assumed));
  }
  request.work = UNIDLE_TRY(WorkOf(length, request));
  return {};
}

}  // namespace unidle::cli
