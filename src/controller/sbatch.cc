#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "controller/submission.h"
#include "model/gpu_models.h"
#include "model/offer.h"

namespace unidle::controller {
namespace {

// sbatch has no way to quote every text in a directive.
Result<std::string> Directive(std::string_view name, std::string_view value) {
  if (!std::ranges::all_of(
          value, [](char c) { return IsLetter(c) || IsDigit(c) || std::string_view("_-+.,:@/").contains(c); })) {
    return InputError(fmt::format("Slurm's --{} cannot be {}", name, Quoted(value)));
  }
  return value.empty() ? "" : fmt::format("#SBATCH --{}={}\n", name, value);
}

std::string GresOf(const Submission& submission) {
  const Choice& choice = submission.choice;
  std::string type = submission.gpu_type;
  if (type.empty()) {
    const GpuModel* gpu = MatchGpu(choice.gpu, BundledGpus()).model;
    const bool is_own = !choice.gpu_name.empty() && choice.instance.empty() && !choice.gpu_name.contains(' ');
    type = is_own ? choice.gpu_name : (gpu != nullptr ? gpu->family : Squash(choice.gpu));
  }
  return fmt::format("gpu:{}{}", type == "any" ? "" : type + ":", choice.gpus_per_node);
}

// The warning is SIGURG, since Slurm may send it to every process and others would kill some.
Result<std::string> RequeueDirectives(const Submission& submission) {
  const Checkpointing& checkpointing = submission.checkpointing;
  if (checkpointing.criu && !submission.image.empty()) {
    return InputError("on Slurm, --criu cannot save a container; leave out --image, or use --checkpoint-signal");
  }
  if (checkpointing.is_warm()) {
    return "";
  }
  constexpr std::chrono::seconds kLongestWarning{65535};
  const Duration lead = checkpointing.Lead(std::chrono::minutes{submission.minutes.value_or(INT32_MAX)});
  return fmt::format("#SBATCH --requeue\n#SBATCH --open-mode=append\n#SBATCH --signal=URG@{}\n",
                     std::min(std::chrono::ceil<std::chrono::seconds>(lead), kLongestWarning).count());
}

struct Container {
  std::vector<std::string> srun;    // Its options.
  std::vector<std::string> before;  // What comes before the command.
};

Result<Container> ContainerOf(const Submission& submission, bool pyxis) {
  std::vector<std::string> mounts;
  for (const Mount& mount : submission.mounts) {
    if (submission.image.empty() || ContainsAny(mount.source + mount.target, {",", ":"})) {
      return InputError("on Slurm, --mount needs --image, and paths without commas or colons");
    }
    mounts.push_back(mount.source + ":" + mount.target + (mount.read_only ? ":ro" : ""));
  }
  Container container;
  const std::string& image = submission.image;
  if (image.empty()) {
    return container;
  }
  std::vector<std::string>& words = pyxis ? container.srun : container.before;
  words = pyxis ? std::vector<std::string>{"--container-image=" + image}
                : std::vector<std::string>{"apptainer", "exec", submission.IsAmd() ? "--rocm" : "--nv"};
  if (!mounts.empty()) {
    words.push_back((pyxis ? "--container-mounts=" : "--bind=") + Join(mounts, ","));
  }
  if (!submission.workdir.empty()) {
    words.push_back((pyxis ? "--container-workdir=" : "--pwd=") + submission.workdir);
  }
  if (!pyxis) {
    const bool is_whole =
        image.contains("://") || image.ends_with(".sif") || image.starts_with('/') || image.starts_with('.');
    words.push_back((is_whole ? "" : "docker://") + image);
  }
  return container;
}

}  // namespace

Result<std::string> SbatchScript(const Submission& submission, const SlurmOptions& options) {
  const Choice& choice = submission.choice;
  const int minutes = submission.minutes.value_or(0);
  const std::string time = fmt::format("{}-{:02}:{:02}:00", minutes / 1440, minutes / 60 % 24, minutes % 60);
  std::string script = "#!/bin/bash\n";
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, std::string>>{
           {"job-name", submission.name},
           {"nodes", std::to_string(choice.nodes)},
           {"ntasks-per-node", "1"},
           {"gres", GresOf(submission)},
           {"cpus-per-task", std::to_string(choice.cpus_per_node)},
           {"mem", fmt::format("{}M", submission.HostMebibytes())},
           {"time", submission.minutes ? time : ""},
           {"account", submission.account},
           {"partition", choice.partition},
           {"qos", options.qos}}) {
    script += UNIDLE_TRY(Directive(name, value));
  }
  if (!submission.wrapper.empty()) {
    script += UNIDLE_TRY(RequeueDirectives(submission));
  }
  script += "set -eu\n\n";
  const Container container = UNIDLE_TRY(ContainerOf(submission, options.pyxis));
  if (!submission.workdir.empty() && submission.image.empty()) {
    script += "cd -- " + ForBash(submission.workdir) + "\n";
  }
  for (const auto& [name, value] : choice.environment) {
    script += fmt::format("export {}={}\n", name, ForBash(value));
  }
  // Some releases of srun do not take the CPUs from sbatch.
  std::vector<std::string> words{"srun", "--kill-on-bad-exit=1", "--export=ALL",
                                 fmt::format("--cpus-per-task={}", choice.cpus_per_node)};
  words.insert(words.end(), container.srun.begin(), container.srun.end());
  if (choice.nodes > 1) {
    script += fmt::format("export NNODES={} GPUS_PER_NODE={}\n", choice.nodes, choice.gpus_per_node);
    script +=
        "MASTER_ADDR=$(hostname)\n"
        "export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))\n"
        "export PET_MASTER_ADDR=$MASTER_ADDR PET_MASTER_PORT=$MASTER_PORT\n";
    words.insert(words.end(),
                 {"bash", "-c", R"(export NODE_RANK=$SLURM_NODEID PET_NODE_RANK=$SLURM_NODEID; exec -- "$@")", "node"});
  } else {
    words.emplace_back("--");
  }
  words.insert(words.end(), submission.wrapper.begin(), submission.wrapper.end());
  words.insert(words.end(), container.before.begin(), container.before.end());
  // srun takes a lone colon for the start of another job step.
  const std::vector<std::string> command = UNIDLE_TRY(NodeCommand(submission));
  if (std::ranges::count(command, ":") > 0) {
    return script + BashWords(words) + " \\\n  " + BashWords({"bash", "-c", "exec -- " + BashWords(command)}) + "\n";
  }
  return script + BashWords(words) + " \\\n  " + BashWords(command) + "\n";
}

Result<std::string> SubmitToSlurm(const std::string& script) {
  const TemporaryFolder folder = UNIDLE_TRY(TemporaryFolder::Create());
  UNIDLE_TRY(WriteWholeFile(folder.path() / "job.sh", script));
  // Variables override the script's lines. Those for what it leaves unsaid may be the site's defaults, and stay.
  Command command{.arguments = {"sbatch", "--parsable", folder.path() / "job.sh"},
                  .drop_prefixes = {"SBATCH_GRES", "SBATCH_GPUS", "SBATCH_MEM", "SBATCH_TIMELIMIT"}};
  for (const auto& [option, variable] : {std::pair("account=", "ACCOUNT"),
                                         {"partition=", "PARTITION"},
                                         {"qos=", "QOS"},
                                         {"job-name=", "JOB_NAME"},
                                         {"requeue", "NO_REQUEUE"},
                                         {"open-mode=", "OPEN_MODE"},
                                         {"signal=", "SIGNAL"}}) {
    if (script.contains(fmt::format("\n#SBATCH --{}", option))) {
      command.drop_prefixes.push_back(fmt::format("SBATCH_{}", variable));
    }
  }
  const std::string reply = UNIDLE_TRY(CaptureText(command));
  return std::string(Trim(Cut(reply, ';').first));
}

std::string SlurmClusterName() {
  for (const char* variable : {"SBATCH_CLUSTERS", "SLURM_CLUSTERS"}) {
    if (std::string chosen = Environment(variable); !chosen.empty()) {
      return chosen;
    }
  }
  const std::string config =
      CaptureText({.arguments = {"scontrol", "show", "config"}, .timeout = std::chrono::seconds{5}}).value_or("");
  for (const std::string_view line : Split(config, '\n')) {
    if (const auto [key, value] = Cut(line, '='); Trim(key) == "ClusterName") {
      return std::string(Trim(value));
    }
  }
  return "";
}

}  // namespace unidle::controller
