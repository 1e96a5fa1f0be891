#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <memory>
#include <random>

#include "base/escape.h"
#include "base/text.h"
#include "cli/checkpoint_flags.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "controller/kubernetes_job.h"
#include "formats/plan/readers.h"
#include "model/gpu_models.h"
#include "model/offer.h"
#include "report/submit_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

using controller::Submission;

constexpr const char* kSlurm = "Slurm";
constexpr const char* kKubernetes = "Kubernetes";
constexpr auto kTargets = std::to_array<std::string_view>({"slurm", "kubernetes", "skypilot"});
// On top of the slow end: for starting, and for the saves and evaluations that no plan sees.
constexpr double kSlack = 1.1;
constexpr double kStartS = 15 * 60;
constexpr double kLongestS = 3650.0 * 86400;

struct SubmitFlags {
  std::string plan, target, option, name, image, account, workdir, launcher, gpu_type, time_limit, cpus, memory;
  std::vector<std::string> command, mounts, variables;
  std::string partition, qos;
  std::string name_space, scheduler, queue, pod_group, gpu_label, kubeconfig, context;
  std::string unidle;
  CheckpointFlags saving;
  bool pyxis = false;
  bool force = false;
  bool apply = false;
  bool json = false;
};

// Fit for a Kubernetes Service and, with an index, for a host name.
Result<std::string> NameFrom(const SubmitFlags& flags) {
  const std::string& name = flags.name;
  if (name.empty()) {
    return fmt::format("unidle-{:06x}", std::random_device()() & 0xFFFFFFU);
  }
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  if (name.size() > 52 || !is_lower(name[0]) || name.back() == '-' ||
      !std::ranges::all_of(name, [&](char c) { return is_lower(c) || IsDigit(c) || c == '-'; })) {
    return InputError("--name " + Quoted(name) +
                      ": use up to 52 small letters, digits and inner hyphens, starting with a letter");
  }
  return name;
}

Status ChangeChoice(const SubmitFlags& flags, Choice& choice) {
  choice.command = flags.command.empty() ? choice.command : flags.command;
  if (choice.command.empty() || choice.command[0].empty()) {
    return InputError("give the job's command after --");
  }
  std::error_code ignored;
  if (choice.command[0].contains(' ') && !std::filesystem::exists(choice.command[0], ignored)) {
    return InputError(Quoted(choice.command[0]) +
                      " is no program; write the command's words without quotes around them all");
  }
  if (std::ranges::any_of(choice.command, [](const std::string& word) { return word.contains('\0'); })) {
    return InputError("the plan's command holds a null character");
  }
  if (!choice.fits && !flags.force) {
    return InputError("this option is predicted to run out of memory; --force submits it all the same");
  }
  choice.partition = flags.partition.empty() ? choice.partition : flags.partition;
  choice.cpus_per_node = UNIDLE_TRY(WholeIfGiven("--cpus", flags.cpus, 1, 100'000)).value_or(choice.cpus_per_node);
  choice.host_bytes_per_node =
      std::min(1e15, UNIDLE_TRY(BytesIfGiven("--memory", flags.memory)).value_or(choice.host_bytes_per_node));
  for (const std::string& variable : flags.variables) {
    const auto [name, value] = Cut(variable, '=');
    if (!variable.contains('=') || name.empty() || IsDigit(name[0]) ||
        !std::ranges::all_of(name, [](char c) { return IsLetter(c) || IsDigit(c) || c == '_'; })) {
      return InputError("--env " + Quoted(name) + ": write NAME=VALUE");
    }
    std::erase_if(choice.environment, [given = name](const auto& entry) { return entry.first == given; });
    choice.environment.emplace_back(name, value);
  }
  return {};
}

Status AddCheckpointing(SubmitFlags& flags, std::string_view target, Submission& submission) {
  Choice& choice = submission.choice;
  submission.checkpointing = UNIDLE_TRY(flags.saving.Settings());
  if (!submission.checkpointing.is_on()) {
    return flags.unidle.empty() ? Status() : InputError("--unidle goes with --checkpoint-signal or --criu");
  }
  if (target == "skypilot") {
    return InputError("checkpoints are for Slurm and Kubernetes; SkyPilot restarts a job by its own rules");
  }
  submission.wrapper = {flags.unidle.empty() ? "unidle" : flags.unidle, "run"};
  std::ranges::move(GivenWords(flags.saving.Options()), std::back_inserter(submission.wrapper));
  submission.wrapper.emplace_back("--");
  if (!submission.checkpointing.criu) {
    return {};
  }
  if (choice.nodes * choice.gpus_per_node > 1) {
    return InputError(
        "--criu cannot save ranks that talk through NCCL; let the job save itself, with --checkpoint-signal");
  }
  // The GPU's memory passes through the host's.
  const GpuModel* gpu = MatchGpu(choice.gpu, BundledGpus()).model;
  if (flags.memory.empty() && gpu == nullptr) {
    return InputError("give --memory with room for the memory of " + Quoted(choice.gpu) + ", which --criu moves there");
  }
  choice.host_bytes_per_node += flags.memory.empty() ? gpu->memory_gb * (1 << 30) : 0;
  return {};
}

Result<Submission> SubmissionFrom(const SubmitFlags& flags) {
  const int number = UNIDLE_TRY(WholeIfGiven("--option", flags.option, 1, 100'000)).value_or(1);
  Submission submission{.choice = UNIDLE_TRY(ReadChoice(flags.plan, static_cast<std::size_t>(number))),
                        .name = UNIDLE_TRY(NameFrom(flags)),
                        .gpu_type = flags.gpu_type,
                        .image = flags.image,
                        .account = flags.account,
                        .workdir = flags.workdir};
  UNIDLE_TRY(ChangeChoice(flags, submission.choice));
  constexpr auto kLaunchers = std::to_array<std::string_view>({"auto", "torchrun", "none"});
  submission.launcher = static_cast<controller::Launcher>(
      UNIDLE_TRY(OneOf("--launcher", flags.launcher.empty() ? "auto" : flags.launcher, kLaunchers)));
  for (const std::string& mount : flags.mounts) {
    submission.mounts.push_back(UNIDLE_TRY(controller::Mount::Parse(mount)));
  }
  std::optional<double> limit_s = UNIDLE_TRY(SecondsIfGiven("--time-limit", flags.time_limit));
  if (const auto slowest = submission.choice.slowest_s; slowest && !limit_s && !submission.choice.serves) {
    limit_s = *slowest * kSlack + kStartS;
  }
  if (limit_s > kLongestS) {
    return InputError("the time limit would be over ten years");
  }
  if (!limit_s && !submission.choice.serves) {
    return InputError("the plan has no run time; give --time-limit, or plan with --tokens, --steps or --epochs");
  }
  submission.minutes = limit_s ? std::optional(static_cast<int>(std::ceil(*limit_s / 60))) : std::nullopt;
  return submission;
}

Notes Cautions(const Submission& submission, std::string_view target) {
  const Choice& choice = submission.choice;
  Notes notes;
  if (!choice.has_margin) {
    notes.Warn("tight_memory", "this option is too near the GPU's memory to be sure that it fits");
  }
  if (submission.minutes && choice.slowest_s > 60.0 * *submission.minutes && !choice.serves &&
      submission.wrapper.empty()) {
    notes.Warn("short_time_limit", fmt::format("the time limit is {}, and the plan says that the job may take {}",
                                               FormatDurationOf(60.0 * *submission.minutes),
                                               FormatDurationOf(choice.slowest_s.value_or(0))));
  }
  if (target != "skypilot" && submission.gpu_type.empty() && choice.provider != kOwnCluster) {
    notes.Warn("gpu_type_guessed",
               "the cluster's name for this GPU is a guess; give --gpu-type, or plan with --cluster", choice.gpu);
  }
  if (target != "skypilot" && choice.spot && submission.wrapper.empty()) {
    notes.Warn("spot_not_restarted",
               "this is a spot offer, and the job is lost with its node; see --checkpoint-signal and --criu");
  }
  if (target != "skypilot" && choice.is_confined) {
    notes.Warn("region_unchecked",
               "the plan is limited to certain regions, and where this cluster stands is not checked");
  }
  return notes;
}

struct Outcome {
  std::string text;
  std::string id;  // Empty unless it was submitted.
};

Result<Outcome> ToKubernetes(const SubmitFlags& flags, const Submission& submission, Notes& notes) {
  constexpr auto kGroups = std::to_array<std::string_view>({"none", "coscheduling", "volcano"});
  const std::size_t group =
      UNIDLE_TRY(OneOf("--pod-group", flags.pod_group.empty() ? "none" : flags.pod_group, kGroups));
  const controller::KubernetesOptions options{flags.name_space, flags.scheduler, flags.queue, flags.gpu_label,
                                              static_cast<controller::KubernetesOptions::PodGroup>(group)};
  Outcome outcome;
  for (const controller::Manifest& manifest : UNIDLE_TRY(Manifests(submission, options))) {
    outcome.text += (outcome.text.empty() ? "" : "---\n") + manifest.yaml;
  }
  if (submission.choice.nodes > 1 && flags.scheduler.empty() && flags.queue.empty() && group == 0) {
    notes.Warn(
        "no_gang_scheduler",
        "the default scheduler may start some pods and not the others; see --queue, --scheduler-name and --pod-group");
  }
  if (flags.apply) {
    const KubeConnection connection = UNIDLE_TRY(LoadKubeConnection(flags.kubeconfig, flags.context));
    outcome.id = UNIDLE_TRY(SubmitToKubernetes(submission, options, connection, notes)) + "/" + submission.name;
  }
  return outcome;
}

Result<Outcome> Submit(const SubmitFlags& flags, std::string_view target, const Submission& submission, Notes& notes) {
  if (target == "kubernetes") {
    return ToKubernetes(flags, submission, notes);
  }
  Outcome outcome{
      UNIDLE_TRY(target == "slurm" ? SbatchScript(submission, {flags.qos, flags.pyxis}) : SkyPilotTask(submission))};
  if (flags.apply && target == "slurm") {
    outcome.id = UNIDLE_TRY(controller::SubmitToSlurm(outcome.text));
  } else if (flags.apply) {
    UNIDLE_TRY(SubmitToSkyPilot(submission, outcome.text));
    outcome.id = submission.name;
  }
  return outcome;
}

// A job can be printed on a machine that reaches no cluster.
void NameCluster(const SubmitFlags& flags, Submitted& submitted) {
  if (submitted.target == "slurm") {
    submitted.cluster = controller::SlurmClusterName();
  } else if (submitted.target == "kubernetes") {
    const KubeConnection found = FindKubeCluster(flags.kubeconfig, flags.context).value_or(KubeConnection());
    submitted.cluster = DisplayUrl(found.server);
    submitted.context = found.context;
  }
}

Status RunCommand(SubmitFlags& flags, const std::vector<Option>& options) {
  if (flags.plan.empty() || flags.target.empty()) {
    return InputError(fmt::format("name {}where to run it: --target slurm, kubernetes or skypilot",
                                  flags.plan.empty() ? "a saved plan, and " : ""));
  }
  const std::string_view target =
      kTargets[UNIDLE_TRY(OneOf("--target", flags.target == "k8s" ? "kubernetes" : flags.target, kTargets))];
  for (const Option& option : options) {
    if (IsOneOf(option.group, {kSlurm, kKubernetes}) && Lower(option.group) != target && IsGiven(option)) {
      return InputError(fmt::format("{} is for {}", option.name, option.group));
    }
  }
  Submission submission = UNIDLE_TRY(SubmissionFrom(flags));
  UNIDLE_TRY(AddCheckpointing(flags, target, submission));
  Notes notes = Cautions(submission, target);
  if (!submission.wrapper.empty() && (flags.pyxis || target == "kubernetes")) {
    notes.Warn("unidle_in_image", flags.pyxis ? "the image must hold unidle, and Slurm's commands for the requeue"
                                              : "the image or a mount must hold unidle; --unidle says where");
  }
  Submitted submitted{.target = std::string(target), .name = submission.name, .minutes = submission.minutes};
  if (flags.json) {
    NameCluster(flags, submitted);  // First, so that nothing comes between submitting and saying so.
  }
  const Result<Outcome> outcome = Submit(flags, target, submission, notes);
  std::cerr << TerminalWarnings(notes);
  UNIDLE_TRY(outcome);
  submitted.text = outcome->text;
  submitted.id = outcome->id;
  const std::string done = fmt::format("Submitted {} to {}", ForTerminal(outcome->id), target);
  const std::string plain = flags.apply ? done + "\n" : outcome->text;
  const Status printed = Print(flags.json ? SubmissionJson(submitted, notes) : plain);
  // Or it would be submitted again.
  return printed || !flags.apply ? printed : ExternalError(done + ", but " + printed.error().message);
}

}  // namespace

Subcommand SubmitCommand() {
  const auto flags = std::make_shared<SubmitFlags>();
  constexpr const char* kJob = "The job";
  std::vector<Option> options = {
      {"plan", &flags->plan, "PLAN", "From unidle plan --report, or - for its --json"},
      Formerly("--to", {"--target", &flags->target, "slurm|kubernetes|skypilot", "Where it runs"}),
      {"--option", &flags->option, "N", "Which of the plan's options (1)"},
      {"--apply", &flags->apply, "", "Submit it; otherwise it is only printed"},
      {"--force", &flags->force, "", "Even if it is predicted not to fit"},
      {"--json", &flags->json, "", "Print JSON"},
      {"--name", &flags->name, "NAME", "Of the job (a random one)", kJob},
      {"--image", &flags->image, "IMAGE", "A container image", kJob},
      {"--mount", &flags->mounts, "SOURCE:TARGET[:ro]", "A path, a volume claim or a bucket", kJob},
      {"--env", &flags->variables, "NAME=VALUE", "A variable", kJob},
      {"--workdir", &flags->workdir, "FOLDER", "Where it runs; for SkyPilot, what is uploaded", kJob},
      {"--account", &flags->account, "NAME", "Slurm's account, a service account, or a cloud label", kJob},
      {"--launcher", &flags->launcher, "NAME", "auto (the default), torchrun or none", kJob},
      {"--gpu-type", &flags->gpu_type, "NAME", "The cluster's name for the GPU, or any", kJob},
      {"--time-limit", &flags->time_limit, "DURATION", "Instead of the plan's", kJob},
      {"--cpus", &flags->cpus, "N", "For each node, likewise", kJob},
      {"--memory", &flags->memory, "SIZE", "For each node, likewise", kJob},
      {"--unidle", &flags->unidle, "PATH", "Where the job finds unidle, for checkpoints (on its PATH)", kJob},
      {"--partition", &flags->partition, "NAME", "A partition", kSlurm},
      {"--qos", &flags->qos, "NAME", "A QOS", kSlurm},
      {"--pyxis", &flags->pyxis, "", "Run the image with Pyxis, not Apptainer", kSlurm},
      {"--namespace", &flags->name_space, "NAME", "Instead of the context's", kKubernetes},
      {"--queue", &flags->queue, "NAME", "Of Kueue, KAI or Volcano", kKubernetes},
      Formerly("--scheduler",
               {"--scheduler-name", &flags->scheduler, "NAME", "Instead of the default one", kKubernetes}),
      {"--pod-group", &flags->pod_group, "KIND", "Also make a PodGroup: coscheduling or volcano", kKubernetes},
      {"--gpu-label", &flags->gpu_label, "KEY", "The node label that --gpu-type is a value of", kKubernetes},
      {"--kubeconfig", &flags->kubeconfig, "FILE", "In place of $KUBECONFIG or ~/.kube/config", kKubernetes},
      {"--context", &flags->context, "NAME", "In place of the kubeconfig's current context", kKubernetes},
  };
  std::ranges::move(flags->saving.Options(), std::back_inserter(options));
  return {"submit",
          "Run a job as planned, through Slurm, Kubernetes or SkyPilot",
          "  unidle submit plan.json --target slurm --account vision -- python train.py\n"
          "  unidle submit plan.json --target kubernetes --image pytorch/pytorch --mount data:/data --apply -- python "
          "train.py\n"
          "  unidle submit plan.json --target slurm --checkpoint-signal USR1 -- python train.py\n"
          "  unidle submit plan.json --option 3 --target skypilot -- python train.py > task.yaml",
          options,
          [flags, options] { return RunCommand(*flags, options); },
          &flags->command,
          true};
}

}  // namespace unidle::cli
