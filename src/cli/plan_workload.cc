#include "cli/plan_workload.h"

#include <algorithm>
#include <array>

#include "base/progress.h"
#include "base/text.h"
#include "cli/values.h"
#include "clients/model_hub.h"
#include "formats/plan/readers.h"
#include "node/dry_run.h"
#include "predict/plan.h"

namespace unidle::cli {
namespace {

using Assumed = std::vector<Assumption>;

constexpr const char* kTraining = "Training";
constexpr const char* kLayout = "Layout (what is not given is searched)";
constexpr const char* kServing = "Serving";
constexpr const char* kDryRun = "Dry run";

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
  } else if (length.epochs && length.dataset_samples && SamplesPerWork(request)) {
    return *length.epochs * *length.dataset_samples / *SamplesPerWork(request);
  } else if (length.epochs && dry_run != nullptr && dry_run->recording.steps_per_epoch) {
    return *length.epochs * *dry_run->recording.steps_per_epoch * dry_run->recording.ranks;
  } else if (length.epochs) {
    return InputError("--epochs needs --dataset-samples or --dataset-tokens, or give --steps");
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
      return InputError(option.name + (group == kDryRun ? " needs a command after --" : " needs --serve") +
                        (option.name == "--batch" ? "; training has --global-batch and --micro-batch" : ""));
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
      {"--ttft", &ttft, "DURATION", "Limit on the time to the first token, such as 500ms", kServing},
      {"--tpot", &tpot, "DURATION", "Limit on the time for each later token", kServing},
      {"--dry-run-steps", &dry_run_steps, "N", "Optimizer steps to record (3)", kDryRun},
      {"--dry-run-timeout", &dry_run_timeout, "DURATION", "How long that may take (10m)", kDryRun},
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
    Input input = UNIDLE_TRY(config.empty() ? OpenModelConfig(model) : Input::FromBytes(config, model));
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
  request.work_is_tokens = length.tokens || (length.epochs && length.dataset_tokens);
  return {};
}

}  // namespace unidle::cli
