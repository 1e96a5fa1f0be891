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

bool IsCloud(const Choice& choice) {
  return IsOneOf(Lower(choice.provider),
                 {"aws", "gcp", "azure", "oci", "nebius", "lambda", "runpod", "vast", "verda", "cudo", "do", "ibm",
                  "fluidstack", "paperspace", "scp", "seeweb", "hyperbolic", "primeintellect", "shadeform"});
}

std::string Accelerator(const Submission& submission) {
  const Choice& choice = submission.choice;
  if (!submission.gpu_type.empty()) {
    return submission.gpu_type;
  }
  // Other catalogs than SkyPilot's own write spaces, or keep the memory in another column.
  const GpuModel* named = MatchGpu(choice.gpu_name, BundledGpus()).model;
  const GpuModel* chosen = MatchGpu(choice.gpu, BundledGpus()).model;
  const bool lacks_size = named != nullptr && chosen != nullptr && named->family == chosen->family &&
                          named->memory_gb != chosen->memory_gb && named->family != "h100";
  if (IsCloud(choice) && !choice.gpu_name.empty() && !choice.gpu_name.contains(' ') && !lacks_size) {
    return choice.gpu_name;
  }
  if (choice.gpu.starts_with("A100") || choice.gpu.starts_with("V100 ")) {
    return choice.gpu.substr(0, 4) +
           (ContainsAny(choice.gpu, {"80GB", "32GB"}) ? "-" + choice.gpu.substr(choice.gpu.size() - 4) : "");
  }
  std::string name = choice.gpu.starts_with("RTX A") ? choice.gpu.substr(4) : choice.gpu;
  name = ContainsAny(name, {" SXM", " PCIe"}) ? std::string(Cut(name, ' ').first) : name;
  std::erase(name, ' ');
  return name;
}

// Where gpuhunt gives a zone, such as europe-west4-a or EU-RO-1, SkyPilot wants its region first.
std::string InfraOf(const Choice& choice) {
  const std::string cloud = Lower(choice.provider);
  const std::string& place = choice.region;
  std::string region;
  if (cloud == "gcp" && place.size() > 2 && place[place.size() - 2] == '-') {
    region = "/" + place.substr(0, place.size() - 2);
  } else if (const auto words = Split(place, '-'); cloud == "runpod" && words.size() == 3) {
    region = "/" + std::string(words[IsOneOf(words[0], {"US", "CA"}) ? 0 : 1]);
  }
  return cloud + region + (place.empty() ? "" : "/" + place);
}

std::string RunSection(const Submission& submission, const std::vector<std::string>& command) {
  std::string run = "run: |\n";
  // SkyPilot's own `envs` pass through a shell and a template.
  for (const auto& [name, value] : submission.choice.environment) {
    run += fmt::format("  export {}={}\n", name, ForBash(value));
  }
  if (submission.choice.nodes > 1) {
    run +=
        fmt::format("  export NNODES={} GPUS_PER_NODE={}\n", submission.choice.nodes, submission.choice.gpus_per_node);
    run +=
        "  export NODE_RANK=$SKYPILOT_NODE_RANK MASTER_ADDR=$(echo \"$SKYPILOT_NODE_IPS\" | head -n 1) "
        "MASTER_PORT=29500\n"
        "  export PET_NODE_RANK=$NODE_RANK PET_MASTER_ADDR=$MASTER_ADDR PET_MASTER_PORT=$MASTER_PORT\n";
  }
  const std::string limit =
      submission.minutes ? fmt::format("timeout --kill-after=2m {}m ", *submission.minutes) : "command -- ";
  return run + "  " + limit + BashWords(command) + "\n";
}

}  // namespace

Result<std::string> SkyPilotTask(const Submission& submission) {
  const Choice& choice = submission.choice;
  if (submission.gpu_type == "any") {
    return InputError("SkyPilot needs a GPU's name, so --gpu-type cannot be any");
  }
  if (choice.is_confined && (!IsCloud(choice) || choice.region.empty())) {
    return InputError(
        fmt::format("the plan is limited to certain regions, and SkyPilot cannot be held to the offer's: {} is not one "
                    "of its clouds, or has no region. "
                    "Name the catalog's file for its cloud, or give it a provider column",
                    Quoted(choice.provider)));
  }
  std::string task = fmt::format("name: {}\nnum_nodes: {}\nworkdir: {}\nresources:\n", ForYaml(submission.name),
                                 choice.nodes, ForYaml(submission.workdir.empty() ? "." : submission.workdir));
  const auto add = [&](std::string_view key, const std::string& value) {
    task += fmt::format("  {}: {}\n", key, ForYaml(value));
  };
  if (IsCloud(choice)) {
    add("infra", InfraOf(choice));
  }
  add("accelerators", fmt::format("{}:{}", Accelerator(submission), choice.gpus_per_node));
  if (IsCloud(choice) && !choice.instance.empty() && !choice.instance.contains(' ')) {
    add("instance_type", choice.instance);
  }
  add("cpus", fmt::format("{}+", choice.cpus_per_node));
  add("memory", fmt::format("{}+", std::max<std::int64_t>(1, submission.HostMebibytes() / 1024)));
  task += fmt::format("  use_spot: {}\n", choice.spot);
  if (!submission.image.empty()) {
    add("image_id",
        (submission.image.starts_with("docker:") && !submission.image.starts_with("docker://") ? "" : "docker:") +
            submission.image.substr(submission.image.starts_with("docker://") ? 9 : 0));
  }
  if (!submission.account.empty()) {
    task += fmt::format("  labels:\n    account: {}\n", ForYaml(submission.account));
  }
  task += submission.mounts.empty() ? "" : "file_mounts:\n";
  for (const Mount& mount : submission.mounts) {
    task += fmt::format("  {}: {}\n", ForYaml(mount.target), ForYaml(mount.source));
  }
  return task + RunSection(submission, UNIDLE_TRY(NodeCommand(submission)));
}

// A managed job is started again after a preemption, and its machines are given back when it ends.
Status SubmitToSkyPilot(const Submission& submission, const std::string& task) {
  const TemporaryFolder folder = UNIDLE_TRY(TemporaryFolder::Create());
  UNIDLE_TRY(WriteWholeFile(folder.path() / "task.yaml", task));
  UNIDLE_TRY(Capture({.arguments = {"sky", "jobs", "launch", "--yes", "--detach-run", "--name", submission.name,
                                    folder.path() / "task.yaml"},
                      .timeout = std::chrono::hours{1}}));
  return {};
}

}  // namespace unidle::controller
